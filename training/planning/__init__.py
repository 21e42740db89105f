"""Reasoning about hidden hands and exact endings, for the planner and for the audits."""

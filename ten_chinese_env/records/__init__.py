"""Finished games as JSON Lines, one game a line. docs/records.md describes the format."""

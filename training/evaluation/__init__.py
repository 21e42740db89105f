"""Measuring agents: one against a table, two in a sequential test, or many in a tournament."""

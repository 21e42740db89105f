"""Helpers that know nothing of the game: argument checks, files, seeds and optional imports."""

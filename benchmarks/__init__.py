"""Commands that measure the project. docs/evidence.md lists them, with what they print."""

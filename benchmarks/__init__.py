"""Commands that measure the project. docs/results.md lists them, with what they print."""

"""Whether the figures that the project prints tell the truth."""

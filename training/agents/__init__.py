"""Players that rest on a network, and finding any player by name."""

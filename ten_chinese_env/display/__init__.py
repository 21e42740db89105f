"""Games for people to look at: as text, and as pictures."""

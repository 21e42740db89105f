"""What an agent thinks of a position, and of a deal that has been played."""

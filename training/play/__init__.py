"""Playing against agents: the game itself, the terminal, and the table in the browser."""

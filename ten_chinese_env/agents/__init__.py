"""What an agent is, the one way to ask one for its moves, and the baselines."""

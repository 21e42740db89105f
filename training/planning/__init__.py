"""The planner: an agent that plays a network's moves at first, and searches late in a deal."""

"""Finding an agent's weaknesses: a learned best response, and an exact one in the ending."""

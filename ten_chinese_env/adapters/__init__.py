"""The game behind Gymnasium's APIs and PettingZoo's Parallel API."""

"""The game behind each API: PettingZoo's two, Gymnasium's two, and `BatchEnv`."""

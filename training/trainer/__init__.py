"""Self-play training: the run (folder, clock, log, resume, workers), and in `ppo/` the recipe."""

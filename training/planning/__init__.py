"""Looking ahead by playing games out: rollout values, and the planner that uses them."""

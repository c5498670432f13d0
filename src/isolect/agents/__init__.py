"""Networks, agents, their messages and their checkpoints."""

"""From trained agents to tidy tables."""

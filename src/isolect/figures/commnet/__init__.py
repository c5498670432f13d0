"""CommNet's figures."""

"""Hand-tuned code. Each piece is chosen when it fits, and tested against the plain module."""

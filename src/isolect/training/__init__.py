"""Algorithms 1 and 2, on one engine."""

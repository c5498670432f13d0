"""Readers for users' own data. `reader.read_dataset` is the way in."""

"""The tasks, each stepping a batch of episodes at once. NumPy and Numba, no torch."""

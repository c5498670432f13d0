"""Compiled CPU kernels. They take NumPy arrays, hold no state and release the GIL."""

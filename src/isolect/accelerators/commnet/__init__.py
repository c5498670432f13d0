"""Rollouts and their gradients on packed rows, tested against the autograd of `CommNet`."""

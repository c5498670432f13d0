"""Figures of the handshake experiments."""

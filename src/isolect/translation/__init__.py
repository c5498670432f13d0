"""Translators between agents that were trained apart, and the experiments on them."""

"""CommNet: the model, its tasks and its trainer."""

"""What travels from a speaker to a listener: one file per channel."""

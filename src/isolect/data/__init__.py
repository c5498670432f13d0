"""Sources, readers and the partition of Eq. 4."""

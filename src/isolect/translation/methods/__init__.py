"""Ways to fit a translator, one file each."""

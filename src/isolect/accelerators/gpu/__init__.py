"""Training many agents at once on a GPU. Imported only when it is used."""

"""Which jobs each figure needs. Every module here lists its `FIGURES`."""

"""The loops over the matrix: one protocol (`protocol.py`) and its `numpy`, `cpu` and `cuda` backends."""

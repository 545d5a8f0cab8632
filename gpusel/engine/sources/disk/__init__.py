"""Matrices that stay in a file and are read a tile at a time."""

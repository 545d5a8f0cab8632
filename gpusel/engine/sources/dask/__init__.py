"""Matrices that are Dask arrays."""

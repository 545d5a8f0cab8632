"""The places where a matrix can be: in memory, on disk, on GPUs or in Dask chunks."""

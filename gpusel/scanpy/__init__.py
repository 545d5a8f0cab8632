"""Every gene of every group in order, with p-values and fold changes: the stand-in for scanpy's ranking."""

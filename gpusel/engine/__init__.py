"""Reductions over a matrix, wherever it is stored: source -> tiles -> steps -> kernels -> totals."""

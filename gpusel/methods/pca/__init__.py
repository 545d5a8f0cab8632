"""Unsupervised selection by PCA loadings (Park and Kim, 2014)."""

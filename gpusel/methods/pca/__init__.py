"""Park and Kim's selection without labels, by PCA loadings."""

from gpusel.methods.pca import scores

__all__ = ["scores"]

"""Highly variable genes: those that vary more than others with the same mean."""

from gpusel.methods.variable import flavors

__all__ = ["flavors"]

"""`panel`: the few genes that together tell every pair of classes apart. docs/panels.md defines it."""

from gpusel.methods.panel import method

__all__ = ["method"]

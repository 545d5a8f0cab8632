"""Expression files and their labels. Importing this package loads only NumPy."""

from gpusel.files.dataset import Dataset
from gpusel.files.examples import example

__all__ = ["Dataset", "example"]

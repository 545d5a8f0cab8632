"""Expression files and their labels. Importing this package loads only NumPy."""

from gpusel.files.dataset import Dataset
from gpusel.files.examples import example
from gpusel.files.reader import read

__all__ = ["Dataset", "example", "read"]

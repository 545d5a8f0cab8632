"""Cutting a block into pieces whose temporaries stay in cache."""

from itertools import pairwise

import numpy as np

from gpusel_kernels.blocks import Sparse
from gpusel_kernels.threads import spans

PIECE = 2**17


def line_spans(block: Sparse, values: int) -> list[slice]:
    """Runs of lines that hold about this many stored values."""
    marks = np.arange(values, block.size, values).astype(block.indptr.dtype)
    bounds = np.unique([0, *np.searchsorted(block.indptr, marks), block.n_lines]).tolist()
    return [slice(*ends) for ends in pairwise(bounds)]


def gene_spans(n_genes: int, n_rows: int, threads: int) -> list[slice]:
    """Runs of genes that make a piece with this many rows, at least one for each thread if they are wide."""
    return spans(n_genes, min(PIECE // n_rows, max(-(-n_genes // threads), 256)))

"""From groups x genes arrays to scanpy's record arrays: one field for each group, best gene first."""

import numpy as np

from gpusel.ranking.compare import Columns
from gpusel.ranking.pvalues import CORRECTIONS
from gpusel.supervised.picking import rounded
from gpusel_kernels.arrays import Array
from gpusel_kernels.threads import parallel, worthwhile

_NUMBERS = {"scores": np.float32, "pvals": np.float64, "pvals_adj": np.float64, "logfoldchanges": np.float32}


def records(
    columns: Columns, rows: dict[str, int], genes: Array, count: int, correction: str, threads: int
) -> dict[str, Array]:
    """The first `count` genes of each group. `rows` gives each group's row in `columns`."""
    threads = worthwhile(threads, 4 * len(rows) * len(genes))
    tables = {name: np.empty((len(rows), count), dtype) for name, dtype in _NUMBERS.items()}

    def rank(item: tuple[int, int]) -> Array:
        place, row = item
        own = {name: column[row] for name, column in columns.items()}
        if "pvals" in own:
            own["pvals_adj"] = CORRECTIONS[correction](own["pvals"])
        order = _order(own)[:count]
        for name, table in tables.items():
            table[place] = own[name].take(order) if name in own else np.nan
        return order

    orders = parallel(rank, enumerate(rows.values()), threads)

    def pack(name: str) -> Array:
        if name == "names":
            packed = np.empty(count, [(group, object) for group in rows])
            for group, order in zip(rows, orders, strict=True):
                packed[group] = genes.take(order)
        else:
            packed = tables[name].T.copy().view([(group, _NUMBERS[name]) for group in rows])[:, 0]
        return packed.view(np.recarray)

    names = ["names", *_NUMBERS]
    return dict(zip(names, parallel(pack, names, threads), strict=True))


def _order(own: Columns) -> Array:
    """Scores are compared as float32, and the lower column wins a tie."""
    key = 0 - rounded(own["key"])
    if "tier" in own:
        with np.errstate(over="ignore"):
            return np.lexsort((-own["gap"].astype(np.float32), key, -own["tier"]))
    # Packed with the column into one integer, the keys need only NumPy's SIMD sort.
    bits = key.view(np.int32)
    packed = (bits ^ (bits >> 31 & 0x7FFFFFFF)).astype(np.int64) << 32 | np.arange(len(key))
    packed.sort()
    return packed & 0xFFFFFFFF

"""From groups x genes arrays to scanpy's record arrays: one field for each group, best gene first."""

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.methods.markers.picking import rounded
from gpusel.scanpy.compare import Columns
from gpusel.statistics.pvalues import CORRECTIONS, Argsort
from gpusel_kernels.arrays import Array
from gpusel_kernels.threads import parallel, worthwhile

_NUMBERS = {"scores": np.float32, "pvals": np.float64, "pvals_adj": np.float64, "logfoldchanges": np.float32}


def records(
    columns: Columns, rows: dict[str, int], genes: Array, count: int, correction: str, backend: Backend
) -> dict[str, Array]:
    """The first `count` genes of each group. `rows` gives each group's row in `columns`."""
    argsort = backend.beside(columns["key"]).kernels.argsort
    threads = worthwhile(backend.threads, 4 * len(rows) * len(genes))
    tables = {name: np.empty((len(rows), count), dtype) for name, dtype in _NUMBERS.items()}

    def rank(item: tuple[int, int]) -> Array:
        place, row = item
        own = {name: column[row] for name, column in columns.items()}
        if "pvals" in own:
            own["pvals_adj"] = CORRECTIONS[correction](own["pvals"], argsort)
        order = _order(own, argsort)[:count]
        for name, table in tables.items():
            table[place] = own[name].take(order) if name in own else np.nan
        return order

    orders = parallel(rank, enumerate(rows.values()), threads)

    def pack(name: str) -> Array:
        if name == "names":  # several times faster than filling an empty record array of objects
            packed = np.ndarray(
                count, [(group, object) for group in rows], genes.take(np.stack(orders, axis=1))
            )
        else:
            packed = tables[name].T.copy().view([(group, _NUMBERS[name]) for group in rows])[:, 0]
        return packed.view(np.recarray)

    names = ["names", *_NUMBERS]
    return dict(zip(names, parallel(pack, names, threads), strict=True))


def _order(own: Columns, argsort: Argsort) -> Array:
    """Scores are compared as float32, and the lower column wins a tie."""
    key = -rounded(own["key"])
    if "tier" not in own:
        return argsort(key)
    with np.errstate(over="ignore"):
        order = argsort(-own["gap"].astype(np.float32))
    order = order[argsort(key[order])]
    return order[np.argsort(-own["tier"][order], kind="stable")]

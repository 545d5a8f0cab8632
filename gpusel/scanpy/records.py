"""From groups x genes arrays to scanpy's record arrays: one field for each group, best gene first.

Genes are sorted and p-values corrected where the arrays are. A GPU sends each finished table once, and only
the genes that were asked for.
"""

from typing import Any, TypeAlias, cast

import numpy as np

from gpusel.engine.backends import Backend
from gpusel.statistics.pvalues import CORRECTIONS, Argsort
from gpusel.types import Names
from gpusel_kernels.arrays import Array, namespace, on_device, to_host
from gpusel_kernels.threads import parallel, spans, worthwhile

Tables: TypeAlias = dict[str, Array]
"""C-contiguous arrays of shape (groups, genes), all on the host or all on one GPU.

`scores` and `logfoldchanges` are float32 and `pvals` float64. The float32 `tier`, `key` and `gap` put the
genes in order, highest first: a later one breaks the ties of those before it, and then the lower column wins.
Only `scores` and `key` are always there.
"""

_ORDERING = ("tier", "key", "gap")
_HOST_BLOCK = 2**16
_DEVICE_BLOCK = 2**22
"""How many entries are sorted at a time. CuPy's sort takes about 40 bytes for each."""


def ranked(columns: Tables, count: int, correction: str, backend: Backend) -> dict[str, Array]:
    """Host tables of shape (count, groups), with each group's best genes. `order` has those genes' columns.

    To save memory this sorts `columns` in place, and then empties it.
    """
    xp, (n_groups, n_genes) = namespace(columns["key"]), columns["key"].shape
    device, argsort = on_device(columns["key"]), backend.able_to_read(columns["key"]).kernels.argsort
    threads = 1 if device else worthwhile(backend.threads, 4 * n_groups * n_genes)
    keys = [columns.pop(name) for name in _ORDERING if name in columns]
    made = {"order": xp.empty((n_groups, count), dtype=np.int32)}
    if "pvals" in columns:
        made["pvals_adj"] = xp.empty((n_groups, count))

    def sort(groups: slice) -> None:
        starts = xp.arange(groups.stop - groups.start)[:, None] * n_genes
        order = made["order"][groups] = _order([key[groups] for key in keys], starts, argsort)[:, :count]
        places = order + starts
        if "pvals" in columns:
            made["pvals_adj"][groups] = CORRECTIONS[correction](columns["pvals"][groups], argsort).take(
                places
            )
        for column in columns.values():
            column[groups, :count] = column[groups].take(places)

    parallel(sort, spans(n_groups, (_DEVICE_BLOCK if device else _HOST_BLOCK) // n_genes), threads)
    keys.clear()
    columns |= made
    made.clear()
    return {name: _transposed(columns.pop(name)[:, :count], threads) for name in list(columns)}


def _order(keys: list[Array], starts: Array, argsort: Argsort) -> Array:
    """Each row's columns by falling keys, from stable sorts that begin with the last key."""
    order = argsort(0 - keys[-1])
    for key in keys[-2::-1]:
        order = order.take(argsort(0 - key.take(order + starts)) + starts)
    return order


def _transposed(table: Array, threads: int) -> Array:
    """A C-contiguous copy of the transpose, on the host."""
    if on_device(table):
        return to_host(namespace(table).ascontiguousarray(table.T))
    result = np.empty(table.shape[::-1], dtype=table.dtype)

    def copy(ranks: slice) -> None:
        for groups in spans(len(table), 256):  # Each of these rows keeps a line of the cache busy.
            result[ranks, groups] = table[groups, ranks].T

    parallel(copy, spans(len(result), max(4 * _HOST_BLOCK // len(table), 512)), threads)
    return result


def as_records(tables: dict[str, Array], groups: list[str], genes: Names) -> dict[str, Array]:
    """The tables of `ranked` as record arrays that share their memory. `order` becomes `names`."""
    tables = {"names": genes.take(tables.pop("order")), **tables}
    layouts = {
        dtype: np.dtype([(group, dtype) for group in groups]) for dtype in {t.dtype for t in tables.values()}
    }
    # Laying fields over a table is several times faster than filling a record array of objects.
    return {
        name: np.recarray(len(table), layouts[table.dtype], cast(Any, table))
        for name, table in tables.items()
    }

"""The tools that users would otherwise run. Each function sets its peer up and returns the call to time."""

import warnings
from collections.abc import Callable
from contextlib import redirect_stderr
from importlib.util import find_spec
from io import StringIO
from typing import Any, NamedTuple

Call = Callable[[], Any]


def annotated(X: Any, y: Any) -> Any:
    """An AnnData around X, with the labels in `obs["class"]`."""
    import anndata
    import pandas as pd

    adata = anndata.AnnData(X)
    adata.obs["class"] = pd.Categorical(y.astype(str))
    return adata


def _f_classif(X: Any, y: Any, threads: int) -> Call:
    from sklearn.feature_selection import f_classif

    return lambda: f_classif(X, y)


def _scanpy(method: str) -> Callable[[Any, Any, int], Call]:
    def set_up(X: Any, y: Any, threads: int) -> Call:
        import scanpy

        adata, scanpy.settings.n_jobs = annotated(X, y), threads
        return lambda: scanpy.tl.rank_genes_groups(adata, "class", method=method)

    return set_up


def _cosg(X: Any, y: Any, threads: int) -> Call:
    import cosg

    adata = annotated(X, y)
    return lambda: cosg.cosg(adata, groupby="class", mu=1)


def illico_wilcoxon(X: Any, y: Any, threads: int, reference: str | None = None) -> Call:
    import illico
    from loguru import logger

    logger.disable("illico")
    adata = annotated(X, y)
    return lambda: illico.asymptotic_wilcoxon(
        adata, is_log1p=True, group_keys="class", reference=reference, n_threads=threads
    )


class Peer(NamedTuple):
    module: str
    set_up: Callable[[Any, Any, int], Call]

    @property
    def installed(self) -> bool:
        return find_spec(self.module) is not None

    def call(self, X: Any, y: Any, threads: int) -> Call:
        run = self.set_up(X, y, threads)

        def quietly() -> Any:
            with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
                return run()

        return quietly


PEERS = {
    "f_classif": Peer("sklearn", _f_classif),
    "scanpy t-test": Peer("scanpy", _scanpy("t-test")),
    "COSG": Peer("cosg", _cosg),
    "illico wilcoxon": Peer("illico", illico_wilcoxon),
    "scanpy wilcoxon": Peer("scanpy", _scanpy("wilcoxon")),
}

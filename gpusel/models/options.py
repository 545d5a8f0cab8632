"""The keywords that `evaluate` and `train` pass on to the method that picks the genes."""

from typing import Any

from gpusel.errors import InputError, Name, Y
from gpusel.methods.registry import named
from gpusel.statistics.study import DataOptions, brings_labels
from gpusel.types import Direction, GeneList, GeneMask, PerSample


class PickingOptions(DataOptions, total=False):
    """The docstring of `select` describes them."""

    direction: Direction
    batch: PerSample
    covariates: PerSample
    reference: Any
    max_fdr: float | None
    min_log2_fold_change: float | None
    min_detected: float | None
    include: GeneList
    exclude: GeneList
    max_share: float | None
    mask: GeneMask
    min_samples: int | None
    n_regions: int


def require_labels(function: str, X: Any, y: Any, methods: Any) -> list[str] | None:
    """The names of the methods, checked to use labels, which the call must have."""
    asked = None if methods is None else named(methods)
    for method in asked or []:
        if not method.labelled:
            raise InputError(
                f"{function} takes the methods that use labels. For {method.name}, pass its genes as ",
                Name("genes" if function == "evaluate" else "include"),
                ", or use a scikit-learn Pipeline of gpusel.LoadingSelector and a classifier.",
            )
    if y is None and not brings_labels(X):
        raise InputError(f"{function} needs classes: pass ", Y, ".")
    return None if asked is None else [method.name for method in asked]

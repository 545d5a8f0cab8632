"""The check that `evaluate` and `train` have labels, and methods that use them."""

from typing import Any

from gpusel.errors import InputError, Name, Y
from gpusel.methods.registry import named
from gpusel.statistics.study import brings_labels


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

"""Choose the labels among the per-sample columns."""

from collections.abc import Mapping
from difflib import get_close_matches

from gpusel.errors import InputError, Option
from gpusel.files import names
from gpusel.files.dataset import Column
from gpusel.files.labels.columns import classes


def named(columns: Mapping[str, Column], name: str) -> str:
    """The column that the caller named."""
    if (found := names.find_column(name, columns)) is not None:
        return found
    if not columns:
        raise InputError(
            f"it has no column {name!r} that describes samples; give a sample sheet with ", Option("labels")
        )
    if repeated := {
        key: column for key, column in columns.items() if key.casefold().startswith(f"{name.casefold()} (")
    }:
        raise _which_column(repeated)
    near = "".join(f" (did you mean {close!r}?)" for close in get_close_matches(name, list(columns), 1))
    raise InputError(f"it has no label column {name!r}{near}; choose among {_describe(columns)}")


def obvious(columns: Mapping[str, Column], required: bool) -> str | None:
    """The only column that can be meant, or None if none holds classes and none is `required`."""
    if required and len(columns) == 1:
        return next(iter(columns))
    candidates = [name for name, column in columns.items() if _holds_classes(column)]
    likely = [name for name in candidates if not names.is_headed(name, rf"{names.COVARIATE}|{names.ANY_ID}")]
    for pattern in (names.CLASS, names.LABEL, ".*"):
        # A second column of the same name is called 'treatment (2)', or 'treatment.1' by R and pandas.
        if fitting := [name for name in likely if names.is_headed(name, rf"({pattern})\d*")]:
            # A cell type or tissue that cuts across another column may be a block of the design, as a donor is.
            rivals = likely if names.is_headed(fitting[0], names.KIND) else []
            if len(fitting) == 1 and all(_nested(columns[fitting[0]], columns[name]) for name in rivals):
                return fitting[0]
            break
    if not likely and not required:
        return None
    raise _which_column({name: columns[name] for name in candidates} or columns)


def _which_column(columns: Mapping[str, Column]) -> InputError:
    return InputError(
        "it is not clear which column has the labels; name one with ",
        Option("label_column"),
        f": {_describe(columns)}",
    )


def _holds_classes(column: Column) -> bool:
    found = classes(column)
    if not 1 < len(found) < found.total():
        return False
    numbers = names.looks_like(list(found), r"-?[\d.,]+(e[+-]?\d+)?").all()
    return not numbers or bool(names.looks_like(list(found), r"-?\d+(\.0)?").all() and len(found) <= 100)


def _nested(first: Column, second: Column) -> bool:
    """Whether the classes of one column are unions of the other's."""
    pairs = {(a, b) for a, b in zip(first.tolist(), second.tolist(), strict=True) if a == a and b == b}
    return len(pairs) == max(len({a for a, _ in pairs}), len({b for _, b in pairs}))


def _describe(columns: Mapping[str, Column]) -> str:
    shown = [f"{name!r} ({names.listing(classes(column), 4)})" for name, column in list(columns.items())[:15]]
    return "; ".join(shown) + ("; ..." if len(columns) > 15 else "")

"""Checks of single arguments."""

import sys
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from gpusel.errors import InputError, InputTypeError, Name

_SYNONYMS = {("backend", "gpu"): "cuda"}
"""Where the nearest spelling is the wrong advice."""


def is_a(value: object, module: str, *names: str) -> bool:
    """`isinstance` for a library that we do not import: if nobody has, the value cannot be one of its own."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple([getattr(library, name, ()) for name in names]))


def is_frame(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame")


def is_anndata(value: object) -> bool:
    return is_a(value, "anndata", "AnnData")


def _term(name: str) -> str | Name:
    """A name with no space in it is an argument, which the commands show as an option."""
    return Name(name) if name.isidentifier() else name


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    """The value, if it is among the choices. Otherwise the error suggests the nearest one."""
    if (value is None or isinstance(value, str | Integral)) and value in choices:
        return value
    listed = [str(choice) for choice in choices]
    typed = str(value).lower()
    near = get_close_matches(_SYNONYMS.get((name, typed), typed), listed, n=1)
    hint = f"Did you mean {near[0]!r}? " if near else ""
    shown = ", ".join(listed[:20]) + (", ..." if len(listed) > 20 else "")
    raise InputError("Unknown ", _term(name), f" {value!r}. {hint}Choose from: {shown}.")


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputTypeError(_term(name), f" must be a whole number, not {value!r}.")
    if int(value) < least or (most is not None and int(value) > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(_term(name), f" must be {allowed}, not {value}.")
    return int(value)


def checked_regions(n_regions: Any) -> int:
    return whole_number("n_regions", n_regions, 2, 64)


def number(name: str, value: Any, least: float, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(_term(name), f" must be a number, not {value!r}.")
    if not least <= float(value) <= most:
        allowed = f"at least {least}" if most == float("inf") else f"from {least} to {most}"
        raise InputError(_term(name), f" must be {allowed}, not {value}.")
    return float(value)


def unexpected_keywords(given: Iterable[str], known: Collection[str]) -> None:
    """Refuse a keyword that is not known, as Python does for a function that lists them all."""
    for name in given:
        if name not in known:
            near = get_close_matches(name, known, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise TypeError(f"Got an unexpected keyword argument {name!r}.{hint}")

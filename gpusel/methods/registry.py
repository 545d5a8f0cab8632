"""The registry of methods. Every interface reads it, and none names a method.

A method is one `Method`, passed to `register` by any module of this package or by the `__init__` of a folder
in it. docs/architecture.md shows a whole method in one file.
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from gpusel.checks import one_of, unexpected_keywords
from gpusel.engine.sources.base import Source
from gpusel.errors import InputError, InputTypeError, Name, Y
from gpusel.inputs.design import Design
from gpusel.methods.request import Pool, Request
from gpusel.statistics.by_class import Need
from gpusel.statistics.evidence import Evidence
from gpusel.statistics.prepared import Prepared
from gpusel.types import Floats, Positions, Term
from gpusel_kernels.arrays import Array


class Picks(NamedTuple):
    """What a method picks, on the host and in pick order."""

    genes: Positions
    scores: Floats
    codes: Positions | None = None
    """With labels, the class that each gene stands for. Its means, fold change and test are reported."""
    columns: Mapping[str, Array] = {}
    """Further columns of the table."""
    settings: Mapping[str, Any] = {}
    fields: Mapping[str, Any] = {}
    """Further attributes of the `Selection`."""


class Ranking(ABC):
    """One method's scores for every gene, from which it can pick again and again."""

    values: Array
    """The scores, of shape (classes, genes) with labels and (genes,) without. They may be on a GPU."""
    evidence: Evidence | None = None
    """With labels: the effect sizes and the test behind each class and gene."""
    settings: Mapping[str, Any] = {}

    def negative(self) -> Array | None:
        """The scores against the negative marker, if the method has them."""
        return None

    @abstractmethod
    def pick(self, request: Request, pool: Pool) -> Picks:
        """The genes of `pool.forced`, and then the best of the pool."""


@dataclass(frozen=True)
class Method:
    """What a method needs, which options it takes, and how it scores and picks."""

    name: str
    rank: Callable[[Prepared, Request], Ranking]
    labelled: bool = True
    need: Need = Need.NOTHING
    """The statistics that it reads. Methods that are scored together share the passes for them."""
    options: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    """Its own keywords, each with a function that refuses bad values. They arrive in `Request.options`."""
    adjusts: tuple[Term, ...] = ("batch",)
    """Which of "batch" and "covariates" it can adjust for."""
    effort: Callable[[Source, Request], float] | None = None
    """Its time as a multiple of that of `balanced_region`, for choosing a backend. By default `need` tells."""
    suits: Callable[[Design], int] = lambda design: 0
    """Among the methods that fit the labels, the one with the highest number above 0 is the default."""
    for_counts: bool = False
    """Whether it takes only counts or their logarithms, and not any real values."""
    in_all: bool = False
    """Whether `methods="all"` includes it."""


_METHODS: dict[str, Method] = {}


def register(method: Method) -> None:
    _METHODS[method.name] = method


@cache
def _import_methods() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)], f"{__package__}."):
        import_module(module.name)


def registry() -> Mapping[str, Method]:
    """Every method, by name."""
    _import_methods()
    return _METHODS


def named(names: str | Iterable[str]) -> list[Method]:
    """The methods behind a name, a list of names or "all"."""
    if not isinstance(names, Iterable):
        raise InputTypeError(Name("methods"), f' must be a name, a list of names or "all", not {names!r}.')
    known = registry()
    found: dict[str, Method] = {}
    for name in [names] if isinstance(names, str) else names:
        one_of("method", name, [*known, "all"])
        found |= {m.name: m for m in known.values() if (m.in_all if name == "all" else m.name == name)}
    if not found:
        raise InputError(Name("methods"), " is empty.")
    return list(found.values())


def owners(option: str) -> list[Method]:
    """The methods that take an option."""
    return [method for method in registry().values() if option in method.options]


def own_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a call's keywords that belong to some method, and are set."""
    return {name: value for name, value in options.items() if value is not None and owners(name)}


def wants_labels(methods: list[Method] | None, options: Mapping[str, Any]) -> bool:
    """False if the call asks for a method without labels, by its name or by one of its options."""
    asked = [[method] for method in methods or []] + [owners(name) for name in options]
    return all(any(method.labelled for method in candidates) for candidates in asked)


def resolved(methods: list[Method] | None, design: Design, options: Mapping[str, Any]) -> list[Method]:
    """The methods, or the default, checked to agree with the design and with the methods' own options."""
    labelled = design.classes is not None
    if methods is None:
        fitting = [method for method in registry().values() if method.labelled == labelled]
        methods = [max(fitting, key=lambda method: method.suits(design))]
    for method in methods:
        if method.labelled and not labelled:
            raise InputError(
                f"Method {method.name!r} needs labels. Pass ", Y, ", or use a method that takes none."
            )
        if labelled and not method.labelled:
            raise InputError(
                f"{method.name} takes no labels. Leave out ", Y, ", or name a method that uses them."
            )
        for term, value in ("batch", design.batches), ("covariates", design.covariates):
            if value is not None and term not in method.adjusts:
                able = [m.name for m in registry().values() if term in m.adjusts and m.labelled == labelled]
                advice = f" These can: {', '.join(able)}." if able else ""
                raise InputError(f"{method.name} cannot adjust for ", Name(term), f".{advice}")
    check_options(methods, options)
    return methods


def check_options(methods: list[Method], options: Mapping[str, Any]) -> None:
    """Refuse an option that none of these methods takes, or a bad value of one."""
    unexpected_keywords(options, [name for method in registry().values() for name in method.options])
    for name, value in options.items():
        takers = [method for method in methods if name in method.options]
        if not takers:
            owner = owners(name)[0]
            aside = "" if owner.labelled or not methods[0].labelled else ", which takes no labels"
            raise InputError(Name(name), f" is an option of {owner.name}{aside}, not of {methods[0].name}.")
        for method in takers:
            method.options[name](value)


def effort(methods: list[Method], source: Source, request: Request) -> float:
    """The time that scoring by these methods takes, as a multiple of that of `balanced_region`."""
    return max(m.need.effort if m.effort is None else m.effort(source, request) for m in methods)

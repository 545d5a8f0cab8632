"""From the keywords of a public function to its data, methods and request. Every interface starts here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, cast

from gpusel.checks import unexpected_keywords
from gpusel.methods.registry import Method, effort, named, own_options, registry, resolved, wants_labels
from gpusel.methods.request import Request
from gpusel.methods.scores import Scores
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.study import DataOptions, Study
from gpusel.types import Direction, GeneList, GeneMask, PerSample


class DesignOptions(TypedDict, total=False):
    batch: PerSample
    covariates: PerSample
    reference: Any


class Restrictions(TypedDict, total=False):
    include: GeneList
    exclude: GeneList
    max_share: float | None
    mask: GeneMask
    min_samples: int | None
    max_fdr: float | None
    min_log2_fold_change: float | None
    min_detected: float | None


class PickingOptions(DataOptions, DesignOptions, Restrictions, total=False):
    """The keywords that `evaluate` and `train` share with `select`, whose docstring describes them."""

    direction: Direction
    n_regions: int


_REQUEST = "k", "direction", "n_regions", *Restrictions.__annotations__


@dataclass(frozen=True)
class Call:
    """A call whose arguments have all been checked, and which has not read X yet."""

    study: Study
    methods: list[Method]
    request: Request

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        methods: str | Iterable[str] | None,
        *,
        picking: bool = True,
        also: Sequence[Any] = (),
        **keywords: Any,
    ) -> "Call":
        """`keywords` are any of those of `select`, and any that a method declares.

        `picking` is False if only scores are wanted. `also` has further per-sample arguments, which may name
        columns of a frame.
        """
        declared = [name for method in registry().values() for name in method.options]
        unexpected_keywords(keywords, {"k", *PickingOptions.__annotations__, *declared})

        def among(names: Iterable[str]) -> dict[str, Any]:
            return {name: keywords[name] for name in names if name in keywords}

        asked, own = None if methods is None else named(methods), own_options(keywords)
        options = cast(DataOptions, among(DataOptions.__annotations__))
        batched = asked is not None and all("batch" in method.adjusts for method in asked)
        terms, labelled = among(DesignOptions.__annotations__), wants_labels(asked, own)
        study = Study.of(X, y, options, labelled=labelled, batched=batched, also=also, **terms)
        chosen = resolved(asked, study.design, own)
        return cls(study, chosen, Request.of(study.data, options=own, picking=picking, **among(_REQUEST)))

    def prepared(self, repeats: int = 1) -> Prepared:
        """Read X, on the backend that suits scoring it this many times."""
        return self.study.prepared(
            repeats * effort(self.methods, self.study.data.matrix.source, self.request)
        )

    def scores(self, prepared: Prepared) -> Scores:
        """Score the prepared data, or a fold of it."""
        return Scores(prepared, self.methods, self.request)

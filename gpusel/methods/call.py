"""From the keywords of a public function to its data, methods and request. Every interface starts here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from gpusel.checks import unexpected_keywords
from gpusel.methods.registry import Method, effort, named, own_options, registry, resolved, wants_labels
from gpusel.methods.request import Request
from gpusel.methods.results import Scores
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.study import DataOptions, Study

_DESIGN = ("batch", "covariates", "reference")
_REQUEST = (
    *("k", "direction", "n_regions", "mask", "min_samples", "include", "exclude", "max_share"),
    *("max_fdr", "min_log2_fold_change", "min_detected"),
)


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
        unexpected_keywords(keywords, [*_DESIGN, *_REQUEST, *DataOptions.__annotations__, *declared])

        def among(names: Iterable[str]) -> dict[str, Any]:
            return {name: keywords[name] for name in names if name in keywords}

        asked, own = None if methods is None else named(methods), own_options(keywords)
        options = cast(DataOptions, among(DataOptions.__annotations__))
        batched = asked is not None and all("batch" in method.adjusts for method in asked)
        study = Study.of(
            X, y, options, labelled=wants_labels(asked, own), batched=batched, also=also, **among(_DESIGN)
        )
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

"""The design of a study: each sample's class, batch and covariates, and what the classes are compared with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpusel.checks import is_a, one_of
from gpusel.engine.job import SAMPLES
from gpusel.errors import InputError, Name, Option, Part
from gpusel.inputs.labels import Labels, factorize, per_sample
from gpusel.inputs.matrix import Data
from gpusel.types import Floats, Mask, Names, Positions
from gpusel_kernels.groups import Groups

_CATEGORIES = 100
MAX_TERMS = 5000
"""The most batches, and the most columns of covariates. The linear model decomposes a square of that size."""


class DesignError(InputError):
    """The batches or the covariates cannot be adjusted for. `term` says which."""

    term: str

    @classmethod
    def about(cls, term: str, *parts: Part) -> "DesignError":
        error = cls(*parts)
        error.term = term
        return error


@dataclass(frozen=True, eq=False)
class Design:
    """All arrays are on the host. A sample whose code in `groups` is -1 is left out of everything."""

    groups: Groups
    classes: Names | None = None
    """The label of each code. It is None without labels, and all samples are then one group."""
    batches: Labels | None = None
    """The name of each batch and the batch of each sample, if there are several."""
    covariates: Floats | None = None
    """The covariates, of shape (samples, columns). Text has become columns of 0 and 1."""
    reference: int | None = None
    """The code of the class that the others are compared with. None compares each with the rest."""

    @property
    def compared(self) -> Positions:
        """The codes of the classes that get scores, which are all but the reference."""
        return np.flatnonzero(np.arange(self.groups.n_classes) != self.reference)

    def same_samples(self, other: "Design") -> bool:
        """Whether both put the same samples in the same groups, so that their moments are the same."""
        return self.groups is other.groups or np.array_equal(self.groups.codes, other.groups.codes)

    def same_as(self, other: "Design") -> bool:
        def parts(design: Design) -> list[Any]:
            batches = design.batches and design.batches.groups.codes
            return [design.classes, design.reference, batches, design.covariates]

        return self.same_samples(other) and all(map(np.array_equal, parts(self), parts(other)))

    def only(self, rows: Mask | Positions) -> tuple["Design", Positions]:
        """The design of some samples, without the classes that they lack, and the old codes of its classes."""
        groups, present = compacted(self.groups.only(rows))
        classes = None if self.classes is None else self.classes[present]
        if self.classes is not None and self.reference is not None and self.reference not in present:
            raise InputError(f"A split has no training sample of the reference, {self.name(self.reference)}.")
        reference = None if self.reference is None else int(np.searchsorted(present, self.reference))
        batches = self.batches and _batches(self.batches.classes, self.batches.groups.codes, groups)
        return Design(groups, classes, batches, self.covariates, reference), present

    def name(self, code: int) -> str:
        """A class, as an error message names it."""
        assert self.classes is not None
        return repr(self.classes.tolist()[code])

    def cell_sizes(self) -> Positions:
        """How many samples each class has in each batch, of shape (classes, batches). Many may be 0."""
        if self.batches is None:
            return self.groups.sizes[:, None]
        rows, shape = self.groups.rows, (self.groups.n_classes, self.batches.groups.n_classes)
        cells = np.ravel_multi_index((self.groups.codes[rows], self.batches.groups.codes[rows]), shape)
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    def require_shared_batches(self, partners: Mask | None = None) -> None:
        """Refuse a class that has no batch in common with what it is compared with.

        `partners` (classes,) replaces that test with the caller's own: whether each class can be compared.
        """
        if self.batches is None or self.classes is None:
            return
        present = self.cell_sizes() > 0
        if partners is None:
            others = present.sum(axis=0) > 1 if self.reference is None else present[self.reference]
            partners = (present & others).any(axis=1)
        for code in self.compared[~partners[self.compared]]:
            names = self.batches.classes[present[code]].tolist()
            where = "batch" + "es" * (len(names) > 1) + " " + ", ".join(map(repr, names[:5]))
            lacking = "no other class" if self.reference is None else f"no {self.name(self.reference)}"
            raise DesignError.about(
                "batch",
                f"Class {self.name(code)} is confounded with its batch: all its samples are in {where}"
                f"{', ...' * (len(names) > 5)}, where there is {lacking}. "
                "No analysis can separate that class from its batch.",
            )

    def with_terms(self, data: Data, batch: Any, covariates: Any, reference: Any) -> "Design":
        """This design, with those of the caller's three arguments that are not None."""
        design = self if reference is None else self._against(reference)
        if isinstance(batch, list) and len(batch) < len(self.groups.codes) and _all_names(batch, data):
            raise InputError(
                Name("batch"), " takes one column. Pass any others as ", Option("covariates"), "."
            )
        if batch is not None:
            codes, names = factorize(per_sample(batch, data, "batch"), "batch")
            _require_values(codes >= 0, design.groups, data, "batch")
            design = replace(design, batches=_batches(names, codes, design.groups))
        if covariates is not None:
            design = replace(design, covariates=_covariates(covariates, data, design.groups))
        return design

    def _against(self, reference: Any) -> "Design":
        """Several reference classes become one, which is named after them all."""
        assert self.classes is not None
        by_text = {str(label): code for code, label in enumerate(self.classes)}
        by_value = {label: text for text, label in zip(by_text, self.classes.tolist(), strict=False)}
        several = isinstance(reference, Iterable) and not isinstance(reference, str | bytes)
        given = list(reference) if several and str(reference) not in by_text else [reference]
        codes = sorted(
            {by_text[one_of("reference", by_value.get(label, str(label)), by_text)] for label in given}
        )
        if not 0 < len(codes) < len(self.classes):
            raise InputError(Name("reference"), " must name at least one class, and leave at least one.")
        if len(codes) == 1:
            return replace(self, reference=codes[0])
        kept = np.delete(np.arange(len(self.classes)), codes[1:])
        recoded = np.append(np.searchsorted(kept, np.arange(len(self.classes))), -1).astype(np.int32)
        recoded[codes] = codes[0]
        classes = self.classes[kept].astype(object)
        classes[codes[0]] = "+".join(str(self.classes[code]) for code in codes)
        groups = Groups(recoded[self.groups.codes], len(kept))
        return replace(self, groups=groups, classes=classes, reference=codes[0])

    def settings(self) -> dict[str, object]:
        """What a result records of the design."""
        reference = (
            None if self.classes is None or self.reference is None else self.classes.tolist()[self.reference]
        )
        return {
            "batches": self.batches and len(self.batches.classes),
            "covariates": None if self.covariates is None else self.covariates.shape[1],
            "reference": reference,
        }


def compacted(groups: Groups) -> tuple[Groups, Positions]:
    """The same groups without the empty ones, and the old codes of those that are left."""
    present = np.flatnonzero(groups.sizes)
    if len(present) == groups.n_classes:
        return groups, present
    codes = np.where(groups.codes >= 0, np.searchsorted(present, groups.codes), -1)
    return Groups(codes.astype(np.int32), len(present)), present


def _batches(names: Names, codes: Positions, groups: Groups) -> Labels | None:
    """The batches of the samples that take part. One batch is the same as none."""
    batches, present = compacted(Groups(np.where(groups.codes >= 0, codes, -1).astype(np.int32), len(names)))
    if len(present) > MAX_TERMS:
        raise DesignError.about(
            "batch",
            Name("batch"),
            f" has {len(present):,} values; the limit is {MAX_TERMS:,}. Is it a column of ids?",
        )
    return Labels(names[present], batches) if len(present) > 1 else None


def _require_values(known: Mask, groups: Groups, data: Data, what: str) -> None:
    if len(lacking := groups.rows[~known[groups.rows]]):
        raise DesignError.about(
            what,
            f"The {what} is missing for {len(lacking):,} of the samples, such as "
            f"{data.matrix.describe(SAMPLES, int(lacking[0]))}. Fill it in, or remove those samples' labels.",
        )


def named_columns(*arguments: Any) -> list[str]:
    """The column names among per-sample arguments. In a data frame those columns are not genes."""
    lists = (given if isinstance(given, list | tuple) else [given] for given in arguments)
    return [name for names in lists if len(names) <= MAX_TERMS for name in names if isinstance(name, str)]


def _covariates(given: Any, data: Data, groups: Groups) -> Floats | None:
    """From column names, a frame, a mapping, a (samples, columns) array, or one value for each sample."""
    import pandas as pd

    n_samples = len(groups.codes)
    if is_a(given, "polars", "DataFrame"):
        given = given.to_dict()
    if isinstance(given, pd.DataFrame | Mapping):
        columns = list(given.items())
    elif isinstance(given, list | tuple) and (len(given) != n_samples or _all_names(given, data)):
        columns = [(item if isinstance(item, str) else nth, item) for nth, item in enumerate(given)]
    elif np.ndim(given) == 2:
        columns = list(
            enumerate((np.array(given, dtype=object) if isinstance(given, list | tuple) else given).T)
        )
    else:
        columns = [(given if isinstance(given, str) else 0, given)]
    parts = []
    for name, column in columns:
        values = pd.Series(per_sample(column, data, "covariates")).infer_objects()
        numeric = pd.api.types.is_numeric_dtype(values)
        codes = values.to_numpy(np.float64, na_value=np.nan) if numeric else pd.factorize(values)[0]
        _require_values(np.isfinite(codes) if numeric else codes >= 0, groups, data, f"covariate {name!r}")
        if not numeric:
            _require_categories(name, values.iloc[groups.rows])
        parts.append(codes[:, None] if numeric else codes[:, None] == np.arange(1, codes.max() + 1))
    table = np.hstack([np.empty((n_samples, 0)), *parts])
    if table.shape[1] > MAX_TERMS:
        raise InputError(Name("covariates"), f" has {table.shape[1]:,} columns; the limit is {MAX_TERMS:,}.")
    return table if table.shape[1] else None


def _require_categories(name: object, values: Any) -> None:
    """Refuse text that is really numbers with a stray word, or ids. Each value would get an effect of its own."""
    import pandas as pd

    distinct = pd.Series(values.unique(), dtype=object)
    words = distinct[pd.to_numeric(distinct, errors="coerce").isna()]
    if len(distinct) > _CATEGORIES or (len(distinct) > 4 and 0 < len(words) <= len(distinct) // 4):
        raise InputError(
            f"The covariate {name!r} is text with {len(distinct):,} values, such as {[*words, *distinct][0]!r}. "
            "If they are numbers, correct them; if they are groups, pass them as ",
            Option("batch"),
            ".",
        )


def _all_names(given: Iterable[Any], data: Data) -> bool:
    return all(isinstance(name, str) and name in data.annotations for name in given)

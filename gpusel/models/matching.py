"""Finding a model's genes in new data."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np

from gpusel.engine.view import Matrix
from gpusel.errors import InputError, Option
from gpusel.models.fitted import Fitted
from gpusel.types import Names, Positions

_NAMES_SHOWN = 20


@dataclass(frozen=True)
class TrainingGenes:
    """The genes that a model was trained among. Names and symbols are text, with one for each gene."""

    names: Names | None
    symbols: Names | None = None
    cut_from: tuple[int, Positions] | None = None
    """If they have no names and were cut from a wider matrix: its number of genes, and their columns in it."""


def matched(
    genes: TrainingGenes, fitted: Fitted, matrix: Matrix, allow_absent: bool
) -> tuple[Positions, list[str]]:
    """For each training gene, its column in the new matrix or -1; and what the user should be told."""
    numbered = genes.names is not None and genes.names.tolist() == list(map(str, range(len(genes.names))))
    if genes.names is None or (numbered and matrix.genes is None):
        note = "The model's genes have no names, so they are matched by position."
        return _by_position(genes, fitted.n_genes, matrix.source.shape[1]), [note]
    if matrix.genes is None:
        raise InputError(
            "The data has no gene names to match with the model's. Give a file or a frame that has them."
        )
    spellings = [
        (list(map(str, old)), list(map(str, new)), "Genes are matched by their symbols." * bool(nth))
        for nth, (old, new) in enumerate(
            product((genes.names, genes.symbols), (matrix.genes, matrix.symbols))
        )
        if old is not None and new is not None
    ]
    spellings += [
        (_folded(old), _folded(new), f"{note} Letter case is ignored in gene names.".strip())
        for old, new, note in spellings
    ]
    matches = [(_match(old, new), old, new, note) for old, new, note in spellings]
    places, old, new, note = max(matches, key=lambda match: np.count_nonzero(match[0] >= 0))
    _check_repeats(fitted, places, old, new)
    return places, [note] * bool(note) + _check_absent(genes.names, fitted, places, allow_absent)


def _by_position(genes: TrainingGenes, trained: int, given: int) -> Positions:
    if given == trained:
        return np.arange(given)
    if genes.cut_from is not None and given == genes.cut_from[0]:
        return genes.cut_from[1]
    wider = "" if genes.cut_from is None else f", or all {genes.cut_from[0]:,} of training"
    raise InputError(
        f"The model's genes have no names, so the data needs the same {trained:,} genes in the same order{wider}; "
        f"it has {given:,}."
    )


def _folded(names: list[str]) -> list[str]:
    return [name.strip().casefold() for name in names]


def _match(old: list[str], new: list[str]) -> Positions:
    """The nth gene of a name goes with the nth."""
    columns = defaultdict(list)
    for column in reversed(range(len(new))):
        columns[new[column]].append(column)
    return np.array([columns[name].pop() if columns[name] else -1 for name in old])


def _check_repeats(fitted: Fitted, places: Positions, old: list[str], new: list[str]) -> None:
    """Genes that share a name can be told apart only while all genes keep their order."""
    before, now = Counter(old), Counter(new)
    reordered = bool((np.diff(places[places >= 0]) < 0).any())
    names = [old[column] for column in fitted.classifier.columns]
    unclear = [name for name in names if reordered and before[name] > 1 and now[name]]
    unclear += [
        name for name in (names if fitted.target_sum is None else old) if now[name] not in (0, before[name])
    ]
    if unclear:
        raise InputError(
            f"Some gene names repeat, so they cannot be matched: {_listed(np.array(list(dict.fromkeys(unclear))))}. "
            "Give the genes in the order and number that training had, or train with distinct names."
        )


def _check_absent(names: Names, fitted: Fitted, places: Positions, allowed: bool) -> list[str]:
    columns, shares, problems = fitted.classifier.columns, fitted.seen.shares, []
    if len(absent := names[columns[places[columns] < 0]]):
        problems.append(
            f"The data lacks {len(absent):,} of the model's {len(columns):,} genes: {_listed(absent)}."
        )
        if len(absent) == len(columns):
            raise InputError(f"{problems[0]} Does it name its genes in another way?")
    if shares is not None and len(absent := names[places < 0]):
        problems.append(
            f"The data lacks {len(absent):,} of the {len(places):,} genes over which training took each "
            f"sample's total: {_listed(absent)}."
        )
        if (lost := shares[places < 0].sum()) > fitted.seen.spare_share:
            raise InputError(
                f"{' '.join(problems)} They held up to {min(lost, 1):.0%} of the counts, so the totals are not "
                "known and the calls would be wrong. Train on the genes that both have or, for a targeted assay, "
                "train with ",
                Option("own_counts", True),
                ".",
            )
    if problems and not allowed:
        raise InputError(
            f"{problems[0]} Train on the genes that both have, or pass ", Option("allow_absent", True), "."
        )
    return problems


def _listed(names: Names) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(str, names[:_NAMES_SHOWN])) + more

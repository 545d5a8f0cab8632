"""Finding a model's genes in new data, and classifying its samples."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np

from gpusel.engine.backends import Resources
from gpusel.engine.view import Matrix, open_view
from gpusel.models.bayes import log_posterior
from gpusel.models.model import Model, checked_log_joint, scale_of
from gpusel_kernels.arrays import Array

_NAMES_SHOWN = 20


class Prediction(NamedTuple):
    probabilities: Array
    """(samples, classes)."""
    notes: list[str]


def predict(
    model: Model, matrix: Matrix, allow_absent: bool = False, any_scale: bool = False, **resources: Any
) -> Prediction:
    """Classify new samples, whose genes may be in any order and among others."""
    places, notes = _locate(model, matrix)
    notes += _check_absent(model, places, allow_absent)
    known = np.sort(places[places >= 0])
    found = np.flatnonzero(places[model.bayes.columns] >= 0)
    bayes = model.bayes.only(found, np.searchsorted(known, places[model.bayes.columns[found]]))
    view = open_view(matrix, Resources(**resources)).take(known)
    if not any_scale:
        _check_scale(model.scale, scale_of(view))
    joint, filled = checked_log_joint(view, bayes, model.target_sum, model.missing)
    if filled:
        notes.append(f"Filled {filled:,} missing values with their gene's training mean.")
    return Prediction(np.exp(log_posterior(joint)), notes)


def _locate(model: Model, matrix: Matrix) -> tuple[Array, list[str]]:
    """For each training gene, its column in the new matrix or -1."""
    n_genes = matrix.source.shape[1]
    if model.genes is None:
        if n_genes != model.n_genes:
            raise ValueError(
                f"The model's genes have no names, so the data needs the same {model.n_genes:,} genes "
                f"in the same order; it has {n_genes:,}."
            )
        return np.arange(n_genes), ["The model's genes have no names, so they are matched by position."]
    if matrix.genes is None:
        raise ValueError("The data has no gene names to match with the model's. Use a file that has them.")
    trained = model.genes.tolist()
    spellings = [(trained, list(map(str, matrix.genes)), "")]
    if matrix.symbols is not None:
        spellings.append((trained, list(map(str, matrix.symbols)), "Genes are matched by their symbols."))
    spellings += [
        (_folded(old), _folded(new), f"{note} Letter case is ignored in gene names.".strip())
        for old, new, note in spellings
    ]
    matches = [(_match(old, new), old, new, note) for old, new, note in spellings]
    places, old, new, note = max(matches, key=lambda match: np.count_nonzero(match[0] >= 0))
    _check_repeats(model, places, old, new)
    return places, [note] if note else []


def _folded(names: list[str]) -> list[str]:
    return [name.strip().casefold() for name in names]


def _match(old: list[str], new: list[str]) -> Array:
    """The nth gene of a name goes with the nth."""
    columns = defaultdict(list)
    for column in reversed(range(len(new))):
        columns[new[column]].append(column)
    return np.array([columns[name].pop() if columns[name] else -1 for name in old])


def _check_repeats(model: Model, places: Array, old: list[str], new: list[str]) -> None:
    """Genes that share a name can be told apart only while all genes keep their order."""
    before, now = Counter(old), Counter(new)
    reordered = bool((np.diff(places[places >= 0]) < 0).any())
    names = [old[column] for column in model.bayes.columns]
    unclear = [name for name in names if reordered and before[name] > 1 and now[name]]
    unclear += [
        name for name in (names if model.target_sum is None else old) if now[name] not in (0, before[name])
    ]
    if unclear:
        raise ValueError(
            f"Some gene names repeat, so they cannot be matched: {_listed(list(dict.fromkeys(unclear)))}. "
            "Give the genes in the order and number that training had, or train with distinct names."
        )


def _check_absent(model: Model, places: Array, allowed: bool) -> list[str]:
    if model.genes is None:
        return []
    columns, problems = model.bayes.columns, []
    if len(absent := model.genes[columns[places[columns] < 0]]):
        problems.append(
            f"The data lacks {len(absent):,} of the model's {len(columns):,} genes: {_listed(absent)}."
        )
        if len(absent) == len(columns):
            raise ValueError(f"{problems[0]} Does it name its genes in another way?")
    if model.target_sum is not None and len(absent := model.genes[places < 0]):
        problems.append(
            f"The data lacks {len(absent):,} of the {len(places):,} genes over which training took each "
            f"sample's total: {_listed(absent)}."
        )
    if problems and not allowed:
        raise ValueError(f"{problems[0]} Train on the genes that both have, or pass --allow-absent.")
    return problems


def _check_scale(trained: str, given: str) -> None:
    if {trained, given} == {"counts", "real"}:
        kinds = {"counts": "raw counts", "real": "values that are not counts"}
        raise ValueError(
            f"The model was trained on {kinds[trained]}, but the data holds {kinds[given]}. "
            "Give values of the same kind or, if they are, pass --any-scale."
        )


def _listed(names: Any) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(str, names[:_NAMES_SHOWN])) + more

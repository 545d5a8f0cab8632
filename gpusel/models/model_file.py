"""The model file, which docs/model-format.md describes. It is JSON, so loading it runs no code."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

import gpusel
from gpusel.engine.memory import format_size
from gpusel.errors import InputError
from gpusel.files.atomic import atomic_path
from gpusel.models.bayes import Bayes, smoothing
from gpusel.models.calibration import Calibration
from gpusel.models.fitted import Classifier, Fitted
from gpusel.models.guards import Kind, Profile, Seen
from gpusel.models.logistic import Logistic
from gpusel.models.matching import TrainingGenes
from gpusel.statistics.preparing import Preparation
from gpusel.types import Names, Positions
from gpusel_kernels.arrays import Array

FORMAT, VERSION = "gpusel-model", 2
MAX_BYTES = 256 * 10**6
_HUGE = 1e300
"""It stands for a bound that is not known, as JSON has no infinity."""

Content = dict[str, Any]


@dataclass(frozen=True)
class Stored:
    """All that a model file holds."""

    fitted: Fitted
    classes: Names
    genes: TrainingGenes
    log_base: float | None
    """If training undid logarithms to take totals over the model's own genes, their base."""
    about: dict[str, Any]
    """How the model was made. It has no effect on predictions."""


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def write_model(stored: Stored, path: Path) -> None:
    content = _content(stored)
    text = json.dumps({"format": FORMAT, "version": VERSION, "sha256": _checksum(content), "model": content})
    if len(text) >= MAX_BYTES:
        raise InputError(f"The model would take over {format_size(MAX_BYTES)}. Pick fewer genes.")
    with atomic_path(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def _content(stored: Stored) -> Content:
    fitted = stored.fitted
    seen = stored.fitted.seen
    genes = stored.genes
    classifier = stored.fitted.classifier
    own: Content
    if isinstance(classifier, Bayes):
        own = {"classifier": "bayes", "alpha": classifier.alpha, "class_sizes": classifier.sizes}
        own |= {"edges": classifier.edges, "counts": classifier.counts}
    else:
        own = {"classifier": "logistic", "weights": classifier.weights, "intercepts": classifier.intercepts}
    content = {
        "about": stored.about,
        "classes": [c if isinstance(c, str | int | float) else str(c) for c in stored.classes.tolist()],
        **own,
        **vars(fitted.calibration),
        "scale": seen.kind,
        "target_sum": fitted.target_sum,
        "log_base": stored.log_base,
        "missing": fitted.missing,
        "columns": classifier.columns,
        "fills": classifier.fills,
        "low": seen.low,
        "high": seen.high,
        "profile_all": seen.everywhere._asdict(),
        "profile_own": seen.own._asdict(),
        "n_genes": fitted.n_genes,
        "cut_from": genes.cut_from and {"n_genes": genes.cut_from[0], "columns": genes.cut_from[1].tolist()},
        "genes": genes.names,
        "symbols": genes.symbols,
        "shares": seen.shares,
    }
    return {
        name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in content.items()
    }


def read_model(path: Path) -> Stored:
    foreign = InputError(f"{path} is not a gpusel model. Make one with gpusel train.")
    with path.open("rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise foreign
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise (_damaged(path, "it is not valid JSON") if FORMAT.encode() in text else foreign) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise foreign
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} is a version {version} model, and gpusel {gpusel.__version__} reads up to version "
            f"{VERSION}. Upgrade gpusel."
        )
    try:
        _require(version in (1, VERSION), "version")
        if document["sha256"] != _checksum(document["model"]):
            raise ValueError("its checksum does not match")
        return _parse(_from_version_1(document["model"]) if version == 1 else document["model"])
    except KeyError as error:
        raise _damaged(path, f"it has no {error}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise _damaged(path, str(error).rstrip(".")) from None


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"The model {path} is damaged: {cause}. Restore it or train again.")


def _require(sound: Any, name: str) -> None:
    if not sound:
        raise ValueError(f"{name!r} is not valid")


def _numbers(content: Content, name: str, kinds: str, shape: tuple[int, ...]) -> Array:
    array = np.array(content[name])
    _require(array.dtype.kind in kinds and array.shape == shape and np.isfinite(array).all(), name)
    return array.astype(np.float64) if "f" in kinds else array


def _columns(content: Content, count: int) -> Positions:
    _require(isinstance(content["n_genes"], int), "n_genes")
    columns = _numbers(content, "columns", "i", (count,))
    _require((np.diff(columns, prepend=-1, append=content["n_genes"]) > 0).all(), "columns")
    return columns


def _names(content: Content, name: str) -> Names | None:
    if (names := content[name]) is None:
        return None
    _require(
        isinstance(names, list) and set(map(type, names)) == {str} and len(names) == content["n_genes"], name
    )
    return np.array(names, dtype=object)


def _classifier(content: Content) -> Classifier:
    classes = content["classes"]
    _require(isinstance(classes, list) and len(set(classes)) == len(classes) > 1, "classes")
    k, m = len(content["columns"]), len(classes)
    columns, fills = _columns(content, k), _numbers(content, "fills", "if", (k,))
    if content["classifier"] == "logistic":
        weights = _numbers(content, "weights", "if", (k, m))
        intercepts = _numbers(content, "intercepts", "if", (m,))
        return Logistic(columns, weights, intercepts, fills)
    _require(content["classifier"] == "bayes", "classifier")
    d, sizes = np.array(content["counts"], ndmin=1).shape[-1], _numbers(content, "class_sizes", "i", (m,))
    edges, counts = _numbers(content, "edges", "if", (k, d - 1)), _numbers(content, "counts", "i", (k, m, d))
    _require((sizes > 0).all() and (sizes < 2**31).all(), "class_sizes")
    _require(d > 1 and (edges[:, 1:] >= edges[:, :-1]).all(), "edges")
    _require((counts >= 0).all() and (counts.sum(axis=2) == sizes).all(), "counts")
    return Bayes(columns, edges, counts, fills, sizes, smoothing(content["alpha"], d))


def _parse(content: Content) -> Stored:
    classifier, n_genes, cut = _classifier(content), content["n_genes"], content["cut_from"]
    how = Preparation("log", content["target_sum"], content["missing"], content["log_base"])
    temperature, floor = (float(_numbers(content, name, "if", ())) for name in ("temperature", "floor"))
    _require(temperature > 0, "temperature")
    _require(0 <= floor < 1, "floor")
    _require(content["scale"] in get_args(Kind), "scale")
    _require(isinstance(content["about"], dict), "about")
    _require(how.target_sum is not None or content["shares"] is None, "shares")
    everywhere, own = (
        Profile(*(float(_numbers(content[name], field, "if", ())) for field in Profile._fields))
        for name in ("profile_all", "profile_own")
    )
    low, high = (_numbers(content, name, "if", classifier.columns.shape) for name in ("low", "high"))
    shares = None if how.target_sum is None else _numbers(content, "shares", "if", (n_genes,))
    seen = Seen(content["scale"], everywhere, own, low, high, shares)
    fitted = Fitted(classifier, Calibration(temperature, floor), seen, n_genes, how.target_sum, how.missing)
    cut_from = None if cut is None else (cut["n_genes"], _columns(cut, n_genes))
    genes = TrainingGenes(_names(content, "genes"), _names(content, "symbols"), cut_from)
    alike = len(set(map(type, content["classes"]))) == 1 and not isinstance(content["classes"][0], str)
    classes = np.array(content["classes"], dtype=None if alike else object)
    return Stored(fitted, classes, genes, how.log_base, content["about"])


def _from_version_1(content: Content) -> Content:
    """Version 1 has no calibration, and of the training values it tells only what its edges and fills show."""
    content = content | {"classifier": "bayes", "temperature": 1, "floor": 0}
    bayes, target = _classifier(content), Preparation("log", content["target_sum"]).target_sum
    assert isinstance(bayes, Bayes)
    # The edges are evenly spaced, so with two of them the range is one step wider on each side.
    step = bayes.edges[:, 1] - bayes.edges[:, 0] if bayes.edges.shape[1] > 1 else _HUGE
    low, high = bayes.edges[:, 0] - step, bayes.edges[:, -1] + step
    unknown = Profile(-_HUGE, _HUGE, 0, 0, 0, 0, 0, float(content["scale"] == "real"))
    if target is None:
        everywhere = unknown._replace(ceiling_of_lows=bayes.fills.min(), low_peak=bayes.fills.max())
        own = unknown._replace(most=high.max(), low_peak=np.median(bayes.fills))
    else:
        everywhere = own = unknown._replace(low_peak=target / 1000)
    # The shares of the total are not known either, so each gene counts for twice the mean.
    shares = None if target is None else np.broadcast_to(2 / content["n_genes"], content["n_genes"])
    profiles = {"profile_all": everywhere._asdict(), "profile_own": own._asdict()}
    return (
        content
        | profiles
        | {"low": low, "high": high, "shares": shares}
        | dict.fromkeys(["log_base", "cut_from", "symbols"])
    )

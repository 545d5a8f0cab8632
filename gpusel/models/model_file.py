"""The model file, which docs/model-format.md describes. It is JSON, so loading it runs no code."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

import gpusel
from gpusel.engine.memory import format_size
from gpusel.files.atomic import atomic_path
from gpusel.models.bayes import Bayes, smoothing
from gpusel.models.model import SCALES, Model
from gpusel.statistics.preparing import Preparation
from gpusel_kernels.arrays import Array

FORMAT, VERSION = "gpusel-model", 1
MAX_BYTES = 256 * 10**6


def _checksum(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def save(model: Model, path: Path) -> None:
    bayes = model.bayes
    content = {
        "about": {"gpusel": gpusel.__version__, **model.about},
        "classes": [c if isinstance(c, str | int | float) else str(c) for c in model.classes.tolist()],
        "class_sizes": bayes.sizes.tolist(),
        "alpha": bayes.alpha,
        "scale": model.scale,
        "target_sum": model.target_sum,
        "missing": model.missing,
        **{name: getattr(bayes, name).tolist() for name in ("columns", "fills", "edges", "counts")},
        "n_genes": model.n_genes,
        "genes": None if model.genes is None else model.genes.tolist(),
    }
    text = json.dumps({"format": FORMAT, "version": VERSION, "sha256": _checksum(content), "model": content})
    if len(text) >= MAX_BYTES:
        raise ValueError(f"The model would take over {format_size(MAX_BYTES)}. Pick fewer genes.")
    with atomic_path(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def load(path: Path) -> Model:
    foreign = f"{path} is not a gpusel model. Make one with gpusel train."
    with path.open("rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise ValueError(foreign)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise (
            _damaged(path, "it is not valid JSON") if FORMAT.encode() in text else ValueError(foreign)
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(foreign)
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{path} is a version {version} model, and gpusel {gpusel.__version__} reads up to version "
            f"{VERSION}. Upgrade gpusel."
        )
    try:
        _require(version == VERSION, "version")
        if document["sha256"] != _checksum(document["model"]):
            raise ValueError("its checksum does not match")
        return _parse(document["model"])
    except KeyError as error:
        raise _damaged(path, f"it has no {error}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise _damaged(path, str(error).rstrip(".")) from None


def _damaged(path: Path, cause: str) -> ValueError:
    return ValueError(f"The model {path} is damaged: {cause}. Restore it or train again.")


def _require(sound: Any, name: str) -> None:
    if not sound:
        raise ValueError(f"{name!r} is not valid")


def _numbers(content: dict[str, Any], name: str, kinds: str, shape: tuple[int, ...]) -> Array:
    array = np.array(content[name])
    _require(array.dtype.kind in kinds and array.shape == shape and np.isfinite(array).all(), name)
    return array.astype(np.float64) if "f" in kinds else array


def _parse(content: dict[str, Any]) -> Model:
    classes, genes, n_genes = content["classes"], content["genes"], content["n_genes"]
    _require(isinstance(classes, list) and len(set(classes)) == len(classes) > 1, "classes")
    _require(isinstance(n_genes, int), "n_genes")
    if genes is not None:
        _require(
            isinstance(genes, list) and set(map(type, genes)) == {str} and len(genes) == n_genes, "genes"
        )
    k, m, d = len(content["columns"]), len(classes), np.array(content["counts"], ndmin=1).shape[-1]
    columns, sizes = _numbers(content, "columns", "i", (k,)), _numbers(content, "class_sizes", "i", (m,))
    edges, counts = _numbers(content, "edges", "if", (k, d - 1)), _numbers(content, "counts", "i", (k, m, d))
    _require((np.diff(columns, prepend=-1, append=n_genes) > 0).all(), "columns")
    _require((sizes > 0).all(), "class_sizes")
    _require((edges[:, 1:] >= edges[:, :-1]).all(), "edges")
    _require((counts >= 0).all() and (counts.sum(axis=2) == sizes).all(), "counts")
    _require(content["scale"] in SCALES, "scale")
    _require(isinstance(content["about"], dict), "about")
    how = Preparation("log", content["target_sum"], content["missing"])
    fills = _numbers(content, "fills", "if", (k,))
    bayes = Bayes(columns, edges, counts, fills, sizes, smoothing(content["alpha"], d))
    names = None if genes is None else np.array(genes, dtype=object)
    values = how.target_sum, how.missing, content["scale"]
    return Model(bayes, np.array(classes, dtype=object), n_genes, names, *values, content["about"])

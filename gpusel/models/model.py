"""`Model`: a trained classifier, with all that it needs to be applied to new samples."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np

from gpusel.checks import is_a, is_frame, unexpected_keywords
from gpusel.engine.backends import Resources
from gpusel.engine.steps import Unlog
from gpusel.engine.view import Matrix, View
from gpusel.errors import InputError, Name, Option
from gpusel.inputs.matrix import Data, as_data
from gpusel.methods.selection import Selection
from gpusel.models.fitted import EMPTY
from gpusel.models.guards import kind_of, require_same_kind
from gpusel.models.matching import matched
from gpusel.models.model_file import Stored, read_model, write_model
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import MissingValueError
from gpusel.statistics.scale import LARGEST_LOG, Samples
from gpusel.statistics.study import SourceOptions, grouped, view_of
from gpusel.types import Floats, Names

if TYPE_CHECKING:
    import pandas as pd


class PredictOptions(SourceOptions, total=False):
    """The docstring of `Model.predict` describes them."""

    allow_absent: bool
    any_scale: bool


class _Prediction(NamedTuple):
    classes: Names
    probabilities: Floats
    reasons: Names
    """Why a sample gets no call, or "" if it gets one."""
    notes: list[str]
    samples: Names | None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A classifier on picked genes. `gpusel.train` and `Model.load` return one.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
    genes : ndarray of shape (k,)
        The genes that the classifier reads, in the order of the training columns: names, or else positions.
    selection : Selection or None
        The genes in pick order, with their classes and scores. A model that was loaded has None.
    about : dict
        How the genes were picked, and `accuracy`, the share of held-out training samples that were called right.

    See Also
    --------
    train : Picks the genes and fits the classifier.
    """

    _stored: Stored
    selection: Selection | None = None

    @property
    def classes(self) -> Names:
        return self._stored.classes.copy()

    @property
    def genes(self) -> Names:
        known, columns = self._stored.genes, self._stored.fitted.classifier.columns
        if known.names is not None:
            return known.names[columns]
        return columns.copy() if known.cut_from is None else known.cut_from[1][columns]

    @property
    def training_genes(self) -> Names | None:
        """The names of all genes that the model looks for. If it normalises, it takes totals over them."""
        return None if self._stored.genes.names is None else self._stored.genes.names.copy()

    @property
    def target_sum(self) -> float | None:
        """The total that new samples are scaled to, or None if they are not normalised."""
        return self._stored.fitted.target_sum

    @property
    def about(self) -> dict[str, Any]:
        return dict(self._stored.about)

    def __repr__(self) -> str:
        kind = type(self._stored.fitted.classifier).__name__.lower()
        done = "normalised values" if self.target_sum else "values as given"
        return f"Model({kind} on {len(self.genes):,} genes, {len(self.classes):,} classes, from {done})"

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. docs/model-format.md describes the file."""
        write_model(self._stored, Path(path).expanduser())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        """Read a model that `save` or `gpusel train` wrote, in this release or an earlier one. It runs no code."""
        return cls(read_model(Path(path).expanduser()))

    def predict(self, X: Any, **options: Unpack[PredictOptions]) -> Names:
        """The class of each new sample.

        Parameters
        ----------
        X : matrix of shape (n_samples, n_genes), or Prepared
            Any container that `select` takes, or a pandas Series for one sample, with values as training was
            given them. Genes are matched by name, so they may be in any order and among others.
        allow_absent : bool, default False
            Go on without genes that X lacks, unless they held so much of the total that it cannot be known.
        any_scale : bool, default False
            Go on even if the values lie far outside those of training.
        layer, use_raw, gene_symbols, backend, n_threads, memory_limit, devices
            As for `prepare`.

        Returns
        -------
        ndarray of shape (n_samples,)
            A sample that is nearly empty, or whose total is not known, gets None.

        See Also
        --------
        predict_proba : Every class's probability.
        predict_table : Both, with the samples' names and the reason where there is no call.
        """
        return self._predicted(X, options).classes

    def predict_proba(self, X: Any, **options: Unpack[PredictOptions]) -> Floats:
        """Calibrated probabilities, of shape (n_samples, n_classes). They are all equal where there is no call."""
        return self._predicted(X, options).probabilities

    def predict_table(self, X: Any, **options: Unpack[PredictOptions]) -> "pd.DataFrame":
        """What `gpusel predict` prints: sample, predicted, probability, and `p(class)` for each class.

        If some sample gets no call, a last column, no_call, says why. `attrs["notes"]` lists what was done.
        """
        import pandas as pd

        classes, probabilities, reasons, notes, samples = self._predicted(X, options)
        front = {"sample": np.arange(len(classes)) if samples is None else np.asarray(samples)}
        front |= {"predicted": classes, "probability": probabilities.max(axis=1)}
        each = pd.DataFrame(probabilities, columns=[f"p({label})" for label in self.classes])
        table = pd.concat([pd.DataFrame(front), each], axis=1)
        if (reasons != "").any():
            table["no_call"] = reasons
        table.attrs["notes"] = notes
        return table

    def _predicted(self, X: Any, options: PredictOptions) -> _Prediction:
        unexpected_keywords(options, PredictOptions.__annotations__)
        stored, fitted, any_scale = self._stored, self._stored.fitted, options.get("any_scale", False)
        matrix = self._matrix(X, options)
        places, notes = matched(stored.genes, fitted, matrix, options.get("allow_absent", False))
        origins = np.argsort(places)[np.count_nonzero(places < 0) :]
        view = view_of(X if isinstance(X, Prepared) else Data(matrix), grouped(Resources, options))
        view = view.take(places[origins])
        if stored.log_base is not None and _is_logged(view):
            view = view.then(Unlog(stored.log_base))
            notes.append("Undid the logarithms, as training did, to take totals over the model's own genes.")
        try:
            verdict = fitted.apply(view, origins, any_scale)
        except MissingValueError as error:
            advice = ". The model takes no gaps unless it is trained with ", Option("missing", "mean"), "."
            raise InputError(Name("X"), f" has NaN at {error.place}", *advice) from None
        verdict.doubts[EMPTY] |= verdict.samples.nonzero == 0
        doubted = verdict.doubted
        if not (any_scale or fitted.target_sum or doubted.all()):
            require_same_kind(fitted.seen.kind, kind_of(verdict.samples.only(np.flatnonzero(~doubted))))
        probabilities = np.exp(fitted.log_probabilities(verdict))
        classes = stored.classes[verdict.scores.argmax(axis=1)]
        reasons = np.select(list(verdict.doubts.values()), list(verdict.doubts), "")
        if verdict.filled:
            notes.append(f"Filled {verdict.filled:,} missing values with their gene's training mean.")
        if doubted.any():
            classes, first = classes.astype(object), int(doubted.argmax())
            classes[doubted], probabilities[doubted] = None, 1 / len(stored.classes)
            notes.append(
                f"No call for {doubted.sum():,} of the samples, such as {matrix.describe(0, first)}: {reasons[first]}."
            )
        return _Prediction(classes, probabilities, reasons, notes, matrix.samples)

    def _matrix(self, X: Any, options: PredictOptions) -> Matrix:
        if isinstance(X, Prepared):
            X.require_unchanged()
        if is_a(X, "pandas", "Series"):
            X = X.to_frame().T.infer_objects()
        if is_frame(X):
            X = self._without_annotations(X)
        which = options.get("layer"), options.get("use_raw", False), options.get("gene_symbols")
        matrix = as_data(X, None, *which).matrix
        return matrix if self._stored.genes.names is not None else replace(matrix, genes=None)

    def _without_annotations(self, frame: Any) -> Any:
        """A frame like that of training may still hold its columns of labels and batches, which are not genes."""
        if is_a(frame, "polars", "DataFrame"):
            return frame.select(
                name for name, kind in frame.schema.items() if kind.is_numeric() or self._knows(name)
            )
        kept = [kind.kind in "biuf" or self._knows(name) for name, kind in frame.dtypes.items()]
        return frame if all(kept) else frame.loc[:, kept]

    def _knows(self, name: object) -> bool:
        return self._stored.genes.names is not None and str(name) in self._stored.genes.names


def _is_logged(view: View) -> bool:
    samples = Samples.in_view(view)
    return bool(samples.high.max() <= LARGEST_LOG and samples.fractional.any())

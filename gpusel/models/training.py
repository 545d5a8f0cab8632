"""`train`."""

from dataclasses import dataclass, replace
from typing import Literal, Unpack

import numpy as np

import gpusel
from gpusel.checks import one_of, whole_number
from gpusel.errors import InputError, Name
from gpusel.methods.call import Call, PickingOptions
from gpusel.methods.registry import registry
from gpusel.models.bayes import fit_bayes, smoothing
from gpusel.models.calibration import Calibration, calibrated
from gpusel.models.fitted import Classifier, Fitted, scores_of
from gpusel.models.folds import folds, with_default_for
from gpusel.models.guards import Seen
from gpusel.models.labelled import require_labels
from gpusel.models.logistic import fit_logistic
from gpusel.models.matching import TrainingGenes
from gpusel.models.model import Model
from gpusel.models.model_file import Stored
from gpusel.models.narrowing import holds_counts, narrowed, on_own_counts, unfilled
from gpusel.models.splits import Split, held_out, pairs_of
from gpusel.progress import progress
from gpusel.statistics.prepared import Prepared
from gpusel.types import GeneCount, MatrixLike, Names, PerSample, Positions


@dataclass(frozen=True)
class _Recipe:
    """How a classifier is fitted on picked genes, in each fold and then on all samples."""

    classifier: str
    n_regions: int
    alpha: float
    own_counts: bool
    log_base: float | None

    def fit(self, prepared: Prepared, picks: Positions) -> tuple[Prepared, Classifier]:
        """The picked genes as a data set, and a classifier whose columns are among those."""
        narrow, genes = narrowed(prepared, np.sort(picks)), np.arange(len(picks))
        if self.own_counts and len(picks):
            narrow = on_own_counts(narrow, genes, self.log_base)
        if self.classifier == "bayes":
            return narrow, fit_bayes(narrow, genes, self.n_regions, self.alpha)
        return narrow, fit_logistic(narrow, genes)


def train(
    X: MatrixLike,
    y: PerSample = None,
    *,
    method: str | None = None,
    k: GeneCount = None,
    classifier: Literal["bayes", "logistic"] = "bayes",
    alpha: float | None = None,
    own_counts: bool = False,
    groups: PerSample = None,
    calibrate: bool = True,
    random_state: int = 0,
    **options: Unpack[PickingOptions],
) -> Model:
    """Pick genes and fit a classifier on them, for new samples.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_genes), or Prepared
    y : sequence of shape (n_samples,) or str, optional
        As for `select`. Every labelled sample is used, also of a `Dataset` that has a train/test split.
    method, k
        As for `select`. The method must use labels.
    classifier : {"bayes", "logistic"}, default "bayes"
        Naive Bayes over regions, as in `RegionNB`, or scikit-learn's logistic regression on standardised genes.
    alpha : float, default 1 / n_regions
        The smoothing of "bayes".
    own_counts : bool, default False
        Take each sample's total over only the picked genes, so that the model needs no others and can move
        to a targeted assay. X may hold counts or `log(1 + x)` of them. Other values never need a total.
    groups : sequence of shape (n_samples,) or str, optional
        What the samples came from, such as a patient. The calibration keeps a group on one side of each split.
    calibrate : bool, default True
        Whether to fit the probabilities to the errors of cross-validation. It changes no call.
    random_state : int, default 0
        Seeds the folds of the calibration.
    **options
        The other keywords of `select`. To train on a list of your own, pass it as `include`, with its length as `k`.

    Returns
    -------
    Model

    See Also
    --------
    evaluate : Compare methods, numbers of genes and classifiers first.

    Notes
    -----
    The calibration picks the genes again in each fold, so that it sees how much picking flatters them.
    `batch` and `covariates` decide which genes are picked. The classifier does not correct for them.

    Examples
    --------
    >>> import gpusel
    >>> data = gpusel.example("srbct")
    >>> model = gpusel.train(data.X[data.train], data.y[data.train], method="region")
    >>> model
    Model(bayes on 40 genes, 4 classes, from values as given)
    >>> float((model.predict(data.X[~data.train]) == data.y[~data.train]).mean())
    1.0
    """
    asked = require_labels("train", X, y, method and one_of("method", method, registry()))
    one_of("classifier", classifier, ("bayes", "logistic"))
    seed = whole_number("random_state", random_state, 0, 2**32 - 1)
    call = Call.of(X, y, asked, k=k, also=(groups,), **options)
    request, design = call.request, call.study.design
    alpha = smoothing(alpha, request.n_regions, bayes=classifier == "bayes")
    groups = pairs_of(design) if groups is None else groups
    splits = held_out(call.study.data, design.groups, groups, seed) if calibrate else []

    whole = call.prepared(1 + len(splits))
    picked = call.scores(whole).picked()
    if not len(picked):
        raise InputError(
            "No gene passes ", Name(next(iter(request.filters.given))), ", so there is nothing to learn."
        )
    own = own_counts and holds_counts(whole)
    recipe = _Recipe(
        classifier, request.n_regions, alpha, own, whole.log_base() if own and not whole.target_sum else None
    )
    narrow, fitted = recipe.fit(whole, picked.indices)
    if not len(fitted.columns):
        raise InputError(
            "Every picked gene is constant in the training samples, so there is nothing to learn."
        )
    about = {"gpusel": gpusel.__version__, "method": picked.method}
    about |= {name: picked.settings[name] for name in ("k", "direction", "min_samples")}
    calibration, accuracy = Calibration(), None
    if calibrate:
        call = replace(call, request=replace(request, k=len(picked) if k in (None, "all") else k))
        calibration, accuracy = _calibration(
            with_default_for(call, splits) if splits else call, whole, splits, recipe
        )

    among, columns = narrow if own else whole, np.sort(picked.indices)
    seen = Seen.of(among, narrow, fitted.columns)
    kept = columns if own else slice(None)
    names, symbols = _as_text(whole.matrix.genes, kept), _as_text(whole.matrix.symbols, kept)
    genes = TrainingGenes(names, symbols, (whole.shape[1], columns) if own and names is None else None)
    fitted = fitted if own else replace(fitted, columns=columns[fitted.columns])
    assert design.classes is not None
    applied = Fitted(fitted, calibration, seen, among.shape[1], among.target_sum, whole.how.missing)
    return Model(
        Stored(applied, design.classes, genes, recipe.log_base, about | {"accuracy": accuracy}), picked
    )


def _calibration(
    call: Call, whole: Prepared, splits: list[Split], recipe: _Recipe
) -> tuple[Calibration, float | None]:
    """Train again in each split. This also gives the share of held-out samples that were called right."""
    n_classes, codes = whole.groups.n_classes, whole.groups.codes
    tables, tested = [np.empty((0, n_classes))], [np.empty(0, dtype=np.int64)]
    with progress("Calibrating", len(splits)) as advance:
        for fold in folds(call, whole, splits):
            narrow, classifier = recipe.fit(fold.prepared, fold.picks[0])
            tested.append(np.flatnonzero(fold.split.test))
            tables.append(np.full((len(tested[-1]), n_classes), -np.inf))
            tables[-1][:, fold.present] = scores_of(classifier, unfilled(narrow), fold.split.test)
            advance()
    scores, rows = np.concatenate(tables), np.concatenate(tested)
    accuracy = float(np.mean(scores.argmax(axis=1) == codes[rows])) if len(rows) else None
    return calibrated(scores, codes[rows], len(np.unique(rows))), accuracy


def _as_text(names: Names | None, kept: Positions | slice) -> Names | None:
    return None if names is None else np.array([str(name) for name in np.asarray(names)[kept]], dtype=object)

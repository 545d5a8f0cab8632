"""`moderated_t`, the default for small studies."""

from gpusel.errors import InputError
from gpusel.inputs.design import Design
from gpusel.methods.markers.picking import RankedLists
from gpusel.methods.registry import Method, register
from gpusel.methods.request import Request
from gpusel.statistics.evidence import Evidence
from gpusel.statistics.linear import Nuisance
from gpusel.statistics.moderated import moderated
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.significance import ModeratedTest

_SMALL_STUDY = 500
"""Under this many samples, five regions are too coarse, and this method finds more true genes."""


def _rank(prepared: Prepared, request: Request) -> RankedLists:
    model = prepared.linear_model()
    if model.freedom < 1:
        raise InputError(
            f"moderated_t needs replicates, but these {prepared.groups.size:,} samples leave no residual degree "
            "of freedom after the classes, batches and covariates. Use balanced_region, which tests nothing."
        )
    found = prepared.held("moderated", lambda: moderated(model))
    test = ModeratedTest(model, prepared.log_base() is not None, found)
    ranking = RankedLists([found.t], True, Evidence.of(prepared, test), prepared.varying)
    ranking.settings = {"residual_df": model.freedom, "prior_df": min(found.prior_freedom, found.freedom)}
    return ranking


def _suits(design: Design) -> int:
    if design.covariates is not None:
        return 2
    size = design.groups.size
    return 2 * (size < _SMALL_STUDY and Nuisance.of(design).freedom(size) > 0)


register(Method("moderated_t", _rank, adjusts=("batch", "covariates"), suits=_suits))

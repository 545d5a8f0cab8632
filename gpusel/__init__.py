"""gpusel picks the few informative genes out of tens of thousands, on CPUs and GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpusel.api import score as score
    from gpusel.api import select as select
    from gpusel.estimators.region_nb import RegionNB as RegionNB
    from gpusel.estimators.selectors import GeneSelector as GeneSelector
    from gpusel.estimators.selectors import LoadingSelector as LoadingSelector
    from gpusel.evaluation.evaluate import evaluate as evaluate
    from gpusel.evaluation.result import Evaluation as Evaluation
    from gpusel.files import Dataset as Dataset
    from gpusel.files import example as example
    from gpusel.files import read as read
    from gpusel.methods.pairs.compare import pairwise as pairwise
    from gpusel.methods.pairs.result import Pairs as Pairs
    from gpusel.methods.pca.entropy import representation_entropy as representation_entropy
    from gpusel.methods.scores import Scores as Scores
    from gpusel.methods.selection import Selection as Selection
    from gpusel.models.model import Model as Model
    from gpusel.models.training import train as train
    from gpusel.scanpy.drop_in import rank_genes_groups as rank_genes_groups
    from gpusel.scanpy.variable_genes import highly_variable_genes as highly_variable_genes
    from gpusel.statistics.prepared import Prepared as Prepared
    from gpusel.statistics.pseudobulk import pseudobulk as pseudobulk
    from gpusel.statistics.study import prepare as prepare

__version__ = "0.2.0"

# Each name loads its module on first use, so that `import gpusel` is quick.
_HOMES = {
    "Dataset": "files",
    "Evaluation": "evaluation.result",
    "GeneSelector": "estimators.selectors",
    "LoadingSelector": "estimators.selectors",
    "Pairs": "methods.pairs.result",
    "Model": "models.model",
    "RegionNB": "estimators.region_nb",
    "Prepared": "statistics.prepared",
    "Scores": "methods.scores",
    "Selection": "methods.selection",
    "evaluate": "evaluation.evaluate",
    "example": "files",
    "highly_variable_genes": "scanpy.variable_genes",
    "pairwise": "methods.pairs.compare",
    "prepare": "statistics.study",
    "pseudobulk": "statistics.pseudobulk",
    "rank_genes_groups": "scanpy.drop_in",
    "read": "files",
    "representation_entropy": "methods.pca.entropy",
    "score": "api",
    "select": "api",
    "train": "models.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":  # It is not in __all__, as it needs matplotlib.
        return import_module("gpusel.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpusel' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gpusel.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

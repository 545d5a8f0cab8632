"""gpusel picks the few informative genes out of tens of thousands, on CPUs and GPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpusel.api import score as score
    from gpusel.api import select as select
    from gpusel.classify.evaluate import evaluate as evaluate
    from gpusel.classify.evaluation import Evaluation as Evaluation
    from gpusel.classify.region_nb import RegionNB as RegionNB
    from gpusel.classify.selectors import GeneSelector as GeneSelector
    from gpusel.classify.selectors import LoadingSelector as LoadingSelector
    from gpusel.files import Dataset as Dataset
    from gpusel.files import example as example
    from gpusel.files import read as read
    from gpusel.loading.entropy import representation_entropy as representation_entropy
    from gpusel.ranking.drop_in import rank_genes_groups as rank_genes_groups
    from gpusel.results import Scores as Scores
    from gpusel.results import Selection as Selection

__version__ = "0.1.0"

# Each name loads its module on first use, so that `import gpusel` is quick.
_HOMES = {
    "Dataset": "files",
    "Evaluation": "classify.evaluation",
    "GeneSelector": "classify.selectors",
    "LoadingSelector": "classify.selectors",
    "RegionNB": "classify.region_nb",
    "Scores": "results",
    "Selection": "results",
    "evaluate": "classify.evaluate",
    "example": "files",
    "rank_genes_groups": "ranking.drop_in",
    "read": "files",
    "representation_entropy": "loading.entropy",
    "score": "api",
    "select": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":  # not in __all__, as it needs matplotlib
        return import_module("gpusel.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpusel' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gpusel.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

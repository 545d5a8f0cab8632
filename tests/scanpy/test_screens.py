"""docs/screens.md: its recipe runs, and its advice holds on the simulation that it cites."""

import re
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("scanpy")
screens = pytest.importorskip("benchmarks.screens")
PAGE = (Path(__file__).parents[2] / "docs/screens.md").read_text("utf-8")


@pytest.fixture
def screen(monkeypatch):
    monkeypatch.setattr(screens, "GENES", 1000)
    monkeypatch.setattr(screens, "PERTURBATIONS", 8)
    return screens.simulate(cells=100)


def test_the_t_test_has_many_false_hits_and_wilcoxon_few(screen):
    t_test, wilcoxon = (screens.hits(*screen, method=method) for method in ("t-test", "wilcoxon"))
    assert t_test["false"] > 20 and wilcoxon["false"] < 1 and wilcoxon["true"] > 15


def test_the_recipe_finds_the_changed_genes(screen, tmp_path, monkeypatch):
    adata, changed = screen
    adata.X = adata.X.expm1()
    adata.obs["target"] = adata.obs["target"].cat.rename_categories({"0": "control"})
    monkeypatch.chdir(tmp_path)
    adata.write_h5ad("screen.h5ad")
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.S)[1], names)
    groups, genes = names["hits"][["group", "names"]].astype(int).to_numpy().T
    assert len(genes) > 120 and np.mean(changed[groups, genes]) > 0.95

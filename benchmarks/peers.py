"""Each job that has a peer, beside that peer, through the interface that users call."""

from functools import partial

import numpy as np
import scanpy
import scranpy
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import gpusel
from benchmarks.measuring import faster, no_slower, race
from gpusel.bench.peers import PEERS, annotated, illico_wilcoxon
from gpusel.bench.workloads import EVERYDAY, WORKLOADS
from gpusel.methods.markers.formulas import FORMULAS
from gpusel.statistics.by_class import Need
from gpusel_kernels.threads import available_threads

THREADS = available_threads()
UNRANKED = [name for name, formula in FORMULAS.items() if Need.RANKS not in formula.need]


def _select(X, y, **options):
    return partial(gpusel.select, X, y, backend="cpu", **options)


def _ranking(adata, method, **options):
    return partial(gpusel.rank_genes_groups, adata, "class", method=method, backend="cpu", **options)


def _peer(name, X, y):
    """The peer's call, once a small one has compiled whatever it compiles."""
    PEERS[name].call(X[:200], y[:200] % 2, THREADS)()
    return PEERS[name].call(X, y, THREADS)


def selecting():
    """`select`"""
    for name, workload in EVERYDAY.items():
        X, y = workload.make()
        calls = {method: _select(X, y, method=method) for method in ["moderated_t", *UNRANKED]}
        calls |= {"default": _select(X, y), "peer": _peer("f_classif", X, y)}
        calls["table"] = lambda X=X, y=y: _select(X, y)().to_frame()
        calls["estimator"] = partial(gpusel.GeneSelector(backend="cpu").fit, X, y)
        calls["numpy"] = partial(gpusel.select, X, y, backend="numpy")
        calls["one thread"] = _select(X, y, n_threads=1)
        calls["prepared"] = partial(gpusel.select, gpusel.prepare(X, y, backend="cpu"))
        if name != "microarray":
            calls["counts"] = _select(counts := workload.counts(X), y)
            calls["peer on counts"] = _peer("f_classif", counts, y)
            batch = np.random.default_rng(0).integers(0, 50, len(y))
            calls["batches"] = _select(X, y, method="moderated_t", batch=batch)
            calls["default in batches"] = _select(X, y, batch=batch)
        if name == "cells":
            calls["panel"] = _select(X, y, method="panel", k=100)
        times = race(calls)
        slowest = max(UNRANKED, key=times.get)
        default, moments = {"microarray": (2, None), "cohort": (6, 8), "cells": (4, 5)}[name]
        for job, call, target in [
            ("`select`, default method", "default", default),
            ("`select`, `pearson`", "pearson", moments),
            ("`select`, `moderated_t`", "moderated_t", 6 if name == "cohort" else None),
            (f"`select`, slowest score without ranks (`{slowest}`)", slowest, None),
            ("`select` and its table, with p-values and FDRs", "table", None),
            ("`select` again on prepared data", "prepared", None),
            ("`select` on one thread", "one thread", None),
            ("`GeneSelector.fit`", "estimator", None),
        ]:
            yield faster(f"{name}: {job}", "f_classif", target, times[call], times["peer"])
        yield no_slower(f"{name}: `numpy` backend", "f_classif", None, times["numpy"], times["peer"])
        if name != "microarray":
            job, target = f"{name}: `select` on raw counts, normalising", 2 if name == "cells" else None
            yield faster(job, "f_classif", target, times["counts"], times["peer on counts"])
            job, target = f"{name}: `moderated_t`, 50 batches", 1.5 if name == "cohort" else None
            yield no_slower(job, "no batches", target, times["batches"], times["moderated_t"])
            job = f"{name}: default method, 50 batches"
            yield no_slower(job, "no batches", None, times["default in batches"], times["default"])
        if name == "cells":
            yield no_slower("cells: `panel`, 100 genes", "f_classif", 4, times["panel"], times["peer"])
        if name == "cohort":
            pipeline = make_pipeline(SelectKBest(k=10 * workload.classes), GaussianNB())
            calls = (
                partial(gpusel.evaluate, X, y, backend="cpu"),
                partial(cross_val_score, pipeline, X, y, cv=5),
            )
            found = race(dict(enumerate(calls))).values()
            yield faster("cohort: `evaluate`, 5 folds", "SelectKBest and GaussianNB", 6, *found)


def ranking():
    """`rank_genes_groups`, and all nine scores"""
    for name, workload in EVERYDAY.items():
        X, y = workload.make()
        adata, cells = annotated(X, y), name == "cells"
        calls = {method: _ranking(adata, method) for method in ("wilcoxon", "t-test", "cosg")}
        calls["all"] = partial(gpusel.score, X, y, methods="all", backend="cpu")
        times = race(
            calls | {peer: _peer(peer, X, y) for peer in ("scanpy t-test", "COSG", "illico wilcoxon")}
        )
        for job, call, peer, target in [
            ("Wilcoxon ranking", "wilcoxon", "illico wilcoxon", 4),
            ("all nine scores", "all", "illico wilcoxon", 4),
            ("t-test ranking", "t-test", "scanpy t-test", 10),
            ("cosg ranking", "cosg", "COSG", None),
        ]:
            yield faster(
                f"{name}: {job}", peer.split()[0], target if cells else None, times[call], times[peer]
            )
    X, y = WORKLOADS["screen"].make()
    adata = annotated(X, y)
    illico_wilcoxon(X[:200], y[:200] % 2, THREADS, reference="0")()
    calls = {method: _ranking(adata, method, reference="0") for method in ("wilcoxon", "t-test")}
    times = race(
        calls | {"rest": _ranking(adata, "t-test"), "peer": illico_wilcoxon(X, y, THREADS, reference="0")}
    )
    yield faster("screen: Wilcoxon against the control", "illico", 5, times["wilcoxon"], times["peer"])
    yield no_slower(
        "screen: t-test against the control", "against the rest", 1.3, times["t-test"], times["rest"]
    )


def pairs_and_variable_genes():
    """`pairwise` and `highly_variable_genes`"""
    X, y = WORKLOADS["cells"].make()
    for auc, target in (True, 4), (False, 6):
        ours = partial(gpusel.pairwise, X, y, auc=auc, backend="cpu")
        theirs = partial(scranpy.score_markers, X.T, y, compute_auc=auc, num_threads=THREADS)
        times = race(
            {"ours": ours, "default": theirs, "alike": partial(theirs, compute_summary_min_rank=False)}
        )
        job = f"cells: `pairwise`, {'with' if auc else 'without'} the AUC"
        yield faster(job, "scranpy", target, times["ours"], times["default"])
        yield faster(
            job, "scranpy without its min-rank, which gpusel lacks", None, times["ours"], times["alike"]
        )
    logs, counts = annotated(X, y), annotated(WORKLOADS["cells"].counts(X), y)
    for flavor, adata, module, target in [
        ("seurat", logs, scanpy.pp, 5),
        ("seurat_v3", counts, scanpy.pp, 3),
        ("pearson_residuals", counts, scanpy.experimental.pp, 4),
    ]:
        options = {"flavor": flavor, "n_top_genes": 2000, "inplace": False}
        module.highly_variable_genes(adata[:2000].copy(), **options)
        ours = partial(gpusel.highly_variable_genes, adata, backend="cpu", **options)
        found = race({0: ours, 1: partial(module.highly_variable_genes, adata, **options)}).values()
        yield faster(f"cells: variable genes, `{flavor}`", "scanpy", target, *found)


def avx2():
    """Sparse kernels compiled for AVX2 only. The caches are still this processor's"""
    X, y = WORKLOADS["cells"].make()
    calls = {"default": _select(X, y), "pearson": _select(X, y, method="pearson")}
    calls |= {
        "counts": _select(WORKLOADS["cells"].counts(X), y),
        "wilcoxon": _ranking(annotated(X, y), "wilcoxon"),
    }
    times = race(calls | {peer: _peer(peer, X, y) for peer in ("f_classif", "illico wilcoxon")})
    for job, call, peer, target in [
        ("`select`, default method", "default", "f_classif", 4),
        ("`select`, `pearson`", "pearson", "f_classif", 5),
        ("`select` on raw counts, normalising", "counts", "f_classif", 2),
        ("Wilcoxon ranking", "wilcoxon", "illico wilcoxon", 4),
    ]:
        yield faster(f"cells, AVX2: {job}", peer.split()[0], target, times[call], times[peer])

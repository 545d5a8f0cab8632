"""The supervised methods through each interface, on each container, beside the peers."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import gpusel
from benchmarks.measuring import Row, faster, no_slower, race
from gpusel.bench.peers import PEERS, annotated
from gpusel.bench.run import size_in_bytes
from gpusel.bench.workloads import EVERYDAY, WORKLOADS, Workload
from gpusel.methods.markers.formulas import FORMULAS as METHODS
from gpusel_kernels.threads import available_threads

DEFAULT_METHOD = "balanced_region"
UNRANKED = [method for method in METHODS if method not in ("spearman", "wilcoxon")]


def _against_peers(threads):
    for name, workload in EVERYDAY.items():
        X, y = workload.make()
        adata, on = annotated(X, y), {"backend": "cpu", "n_threads": threads}
        peers = {peer: PEERS[peer] for peer in ("f_classif", "scanpy t-test", "COSG", "illico wilcoxon")}
        calls = {method: partial(gpusel.select, X, y, method=method, **on) for method in UNRANKED}
        for method in "wilcoxon", "t-test", "cosg":
            calls[f"rank {method}"] = partial(gpusel.rank_genes_groups, adata, "class", method=method, **on)
        calls["all"] = partial(gpusel.score, X, y, methods="all", **on)
        calls["estimator"] = partial(gpusel.GeneSelector(**on).fit, X, y)
        calls["numpy"] = partial(gpusel.select, X, y, backend="numpy", n_threads=threads)
        with threadpool_limits(threads):
            for peer in peers.values():
                peer.call(X[:200], y[:200] % 2, threads)()
            times = race(calls | {key: peer.call(X, y, threads) for key, peer in peers.items()})
        target, slowest = 2 if name == "microarray" else 4, max(UNRANKED, key=times.get)
        for job, call, peer, least in [
            ("`select`, default method", DEFAULT_METHOD, "f_classif", target),
            (f"`select`, slowest method without ranks (`{slowest}`)", slowest, "f_classif", target),
            ("`GeneSelector.fit`", "estimator", "f_classif", target),
            ("`score`, all nine", "all", "illico wilcoxon", 3),
            ("`rank_genes_groups`, Wilcoxon", "rank wilcoxon", "illico wilcoxon", 3),
            ("`rank_genes_groups`, t-test", "rank t-test", "scanpy t-test", 5),
            ("`rank_genes_groups`, cosg", "rank cosg", "COSG", 2),
        ]:
            yield faster(f"{name}: {job}", peer, least, times[call], times[peer])
        yield no_slower(f"{name}: `numpy` backend", "f_classif", 3, times["numpy"], times["f_classif"])
        if name != "microarray":
            yield faster(
                f"{name}: the further aim", "f_classif", 8, times[DEFAULT_METHOD], times["f_classif"]
            )
        if name == "cohort":
            pipeline = make_pipeline(SelectKBest(k=10 * workload.classes), GaussianNB())
            with threadpool_limits(threads):
                ours, theirs = race(
                    {
                        0: partial(gpusel.evaluate, X, y, cv=5, **on),
                        1: partial(cross_val_score, pipeline, X, y, cv=5),
                    }
                ).values()
            yield faster("cohort: `evaluate`, 5 folds", "SelectKBest and GaussianNB", 4, ours, theirs)


def all_threads():
    """Every core"""
    return _against_peers(available_threads())


def one_thread():
    """One thread"""
    return _against_peers(1)


def _with_classes(count):
    return lambda X, y: (X, np.random.default_rng(0).permutation(len(y)) % count)


def _as(convert):
    return lambda X, y: (convert(X), y)


def _counts(X):
    return type(X)((np.expm1(X.data).astype(np.int32), X.indices, X.indptr), X.shape)


VARIANTS = {
    "cohort": {
        "float64": _as(lambda X: X.astype(np.float64)),
        "int32 counts": _as(lambda X: X.astype(np.int32)),
        "int64 counts": _as(lambda X: X.astype(np.int64)),
        "Fortran order": _as(np.asfortranarray),
        "pandas frame": _as(pd.DataFrame),
        "pandas frame of separate columns": _as(lambda X: pd.concat(map(pd.Series, X.T), axis=1)),
        "polars frame": _as(pl.from_numpy),
        "2 classes": _with_classes(2),
        "2,000 classes": _with_classes(2000),
        "1,000,000 x 50": lambda X, y: Workload(1_000_000, 50, 10).make(),
        "30 x 500,000": lambda X, y: Workload(30, 500_000, 3).make(),
    },
    "cells": {
        "CSC": _as(lambda X: X.tocsc()),
        "float64": _as(lambda X: X.astype(np.float64)),
        "int32 counts": _as(_counts),
    },
}
_STATISTICS_COUNT = ("2,000 classes", "30 x 500,000")
_STATISTICS_BYTES = 32
"""For each class and gene: four counts, a sum and a score."""


def layouts():
    """Other layouts: time per byte of the default method"""
    for name, variants in VARIANTS.items():
        X, y = WORKLOADS[name].make()
        for variant, convert in variants.items():
            other, labels = convert(X, y)
            is_frame = hasattr(other, "columns")
            size = X.nbytes if is_frame else size_in_bytes(other)
            size += (variant in _STATISTICS_COUNT) * _STATISTICS_BYTES * (labels.max() + 1) * other.shape[1]
            calls = [partial(gpusel.select, *data, backend="cpu") for data in [(other, labels), (X, y)]]
            ours, tuned = race(dict(enumerate(calls))).values()
            ratio = (ours / size) / (tuned / size_in_bytes(X))
            yield Row(
                variant if variant[0] in "13" else f"{name}: {variant}", name, ratio, "<=", 2, ours, tuned
            )
            del other, calls


def memory():
    """Extra memory: the peak of a call, results included"""
    for name in "cohort", "cells":
        X, y = WORKLOADS[name].make()
        X = abs(X)
        for job, options in [
            ("default method", {}),
            ("all nine", {"methods": "all"}),
            ('`normalize="log"`', {"normalize": "log"}),
            ("`numpy` backend", {"backend": "numpy"}),
        ]:
            call = partial(gpusel.score, X, y, **{"backend": "cpu", **options})
            call()
            tracemalloc.start()
            call()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield Row(f"{name}: {job}", f"X, {size_in_bytes(X) / 1e6:,.0f} MB", peak / 1e6, "<=", unit=" MB")

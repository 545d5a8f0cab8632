"""Streaming and Dask at scale: the same genes, peak memory, time, and more than 2^31 stored values.

    python benchmarks/scale.py --json scale.json
    python benchmarks/scale.py --cells 3000 --genes 500 --tile 1000 --stored 2e5    # a smoke run

The matrices repeat one seeded tile of cells. Each measurement runs in a process of its own. Files go in a
temporary folder (see TMPDIR), one at a time: about 9 GB and 11 GB at the default sizes. They have just been
written, so reads come from the page cache where they fit in it.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import anndata
import h5py
import numpy as np
from scipy import sparse

import gpusel
from gpusel.bench.workloads import WORKLOADS

PARTS = ("same", "stream", "huge", "dask")


def fresh(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_bytes():
    """On Linux, ru_maxrss would start from the parent's peak."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def timed(function, repeats):
    """The last result, and each run's seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, seconds


def make_tile(options, samples=None, genes=None):
    shape = {"samples": samples or options.tile, "genes": genes or options.genes}
    return WORKLOADS["cells"]._replace(**shape).make()


def write_tiled(path, X, y, copies):
    """An .h5ad of `copies` of X. HDF5 picks the chunks, as it does when anndata writes such a matrix."""
    shell = anndata.AnnData(shape=(copies * X.shape[0], X.shape[1]))
    shell.obs["class"] = np.tile(y, copies)
    shell.write_h5ad(path)
    with h5py.File(path, "r+") as file:
        group = file.create_group("X")
        group.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": shell.shape})
        for name, values in ("data", X.data), ("indices", X.indices):
            stored = group.create_dataset(name, (copies * X.nnz,), values.dtype, maxshape=(None,))
            for copy in range(copies):
                stored[copy * X.nnz : (copy + 1) * X.nnz] = values
        group["indptr"] = np.append(0, np.cumsum(np.tile(np.diff(X.indptr), copies), dtype=np.int64))


def read_twice(path):
    """Through h5py, 16 MB of values at a time."""
    with h5py.File(path) as file:
        for _ in range(2):
            file["X/indptr"][...]
            for start in range(0, len(file["X/data"]), 2**22):
                for name in "X/data", "X/indices":
                    file[name][start : start + 2**22]


def read_bytes_twice(path):
    """The floor: into one buffer, with no parsing."""
    buffer = bytearray(2**24)
    for _ in range(2):
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def stream(path, options):
    adata = anndata.read_h5ad(path, backed="r")
    picked, seconds = timed(lambda: gpusel.select(adata, "class", backend=options.backend), options.repeats)
    found = {"cells": adata.n_obs, "stored": len(adata.X.group["data"]), "peak_bytes": peak_bytes()}
    found |= {"first_seconds": seconds[0], "seconds": min(seconds), "genes": picked.indices.tolist()}
    for reader in read_twice, read_bytes_twice:
        found[f"{reader.__name__}_seconds"] = min(timed(lambda: reader(path), options.repeats)[1])  # noqa: B023
    return found | {"times_reading_twice": found["seconds"] / found["read_twice_seconds"]}


def streamed(folder, X, y, copies, options):
    """Repeating the cells keeps every class's shares and means, so the tile gives the genes to expect."""
    write_tiled(path := folder / "cells.h5ad", X, y, copies)
    found = fresh(stream, path, options) | {"file_bytes": path.stat().st_size}
    path.unlink()
    return found | {
        "genes": len(found["genes"]),
        "same_genes": found["genes"] == gpusel.select(X, y).indices.tolist(),
    }


def part_stream(folder, options):
    X, y = make_tile(options)
    copies = max(options.cells // options.tile, 1)
    tenth, full = (streamed(folder, X, y, count, options) for count in (max(copies // 10, 1), copies))
    growth = (full["seconds"] / full["cells"]) / (tenth["seconds"] / tenth["cells"])
    return {"tenth": tenth, "full": full, "time_per_cell_over_the_tenth": growth}


def part_huge(folder, options):
    X, y = make_tile(options)
    X.data = np.ceil(X.data * 16).astype(np.uint8)
    found = streamed(folder, X, y, int(options.stored // X.nnz) + 1, options)
    return found | {"over_2_31": found["stored"] > 2**31}


def part_same(folder, options):
    import dask.array as da
    import zarr

    X, y = make_tile(options, min(options.tile, 5000), min(options.genes, 4000))
    dense = X.toarray()
    np.save(folder / "x.npy", dense)
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("X", data=dense, compression="gzip")
    sources = {
        "npy": np.load(folder / "x.npy", mmap_mode="r"),
        "hdf5": h5py.File(folder / "x.h5")["X"],
        "zarr": zarr.create_array(folder / "x.zarr", data=dense),
        "dask dense": da.from_array(dense, chunks=(700, -1)),
        "dask csr": da.from_array(X, chunks=(700, -1), asarray=False),
    }
    for form, matrix in ("dense", dense), ("csr", X), ("csc", X.tocsc()):
        adata = anndata.AnnData(matrix)
        adata.write_h5ad(folder / f"{form}.h5ad")
        adata.write_zarr(folder / f"{form}.zarr")
        sources[f"h5ad {form}"] = anndata.read_h5ad(folder / f"{form}.h5ad", backed="r")
        sources[f"zarr {form}"] = gpusel.read(folder / f"{form}.zarr", backed=True)

    def genes(source, **settings):
        scores = gpusel.score(source, y, methods="all", backend=options.backend, **settings)
        return [scores.select(method).indices.tolist() for method in scores]

    expected = genes(X)
    return {name: genes(source, memory_limit="64MB") == expected for name, source in sources.items()}


@contextmanager
def on_two_workers(X, count):
    """X as a Dask array of `count` chunks, which are in the memory of a local cluster."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        workers, bounds = list(client.nthreads()), np.linspace(0, X.shape[0], count + 1).astype(int)
        graph = {
            ("cells", n, 0): client.scatter(
                [X[bounds[n] : bounds[n + 1]]], workers=workers[n * 2 // count], hash=False
            )[0]
            for n in range(count)
        }
        wait(list(graph.values()))
        yield da.Array(graph, "cells", (tuple(np.diff(bounds).tolist()), (X.shape[1],)), meta=X[:0, :0])


def dask_times(options):
    tile, labels = make_tile(options)
    copies = max(options.cells // 5 // options.tile, 2)
    X, y = sparse.vstack([tile] * copies, format="csr"), np.tile(labels, copies)
    settings, count = {"backend": options.backend}, min(options.chunks, X.shape[0])
    local, own = timed(lambda: gpusel.select(X, y, n_threads=2, **settings), options.repeats + 1)
    with on_two_workers(X, count) as array:
        remote, theirs = timed(lambda: gpusel.select(array, y, **settings), options.repeats + 1)
    found = {
        "cells": X.shape[0],
        "chunks": count,
        "in_process_seconds": min(own[1:]),
        "dask_seconds": min(theirs[1:]),
    }
    same = bool(np.array_equal(local.indices, remote.indices))
    return found | {
        "times_in_process": found["dask_seconds"] / found["in_process_seconds"],
        "same_genes": same,
    }


def part_dask(folder, options):
    return fresh(dask_times, options)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cells", type=int, default=1_000_000, help="streamed; Dask holds a fifth as many")
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--tile", type=int, default=10_000, help="distinct cells")
    parser.add_argument("--stored", type=float, default=2**31, help="values that the huge run exceeds")
    parser.add_argument("--chunks", type=int, default=4, help="of the Dask array")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    results = {"options": {name: value for name, value in vars(options).items() if name != "json"}}
    for part in options.parts:
        with tempfile.TemporaryDirectory(prefix="gpusel-scale-") as folder:
            results[part] = globals()[f"part_{part}"](Path(folder), options)
        print(part, json.dumps(results[part], indent=2), flush=True)
        if options.json:
            options.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()

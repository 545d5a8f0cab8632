"""Memory, the spill, interrupts and damaged files."""

import os
import shutil
import sys
import tempfile
import traceback
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest

import gpusel
from gpusel.engine.sources.disk.layouts import SparseOnDisk
from gpusel.engine.sources.disk.spill import Spill
from tests.containers import awkward, counts, each
from tests.scale.stored import PLAIN, STORES, group

X, y = awkward(300, 60)
RANKS = {"method": "wilcoxon", "memory_limit": "150kB", "backend": "numpy"}
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def spills(monkeypatch):
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(
        tempfile, "TemporaryFile", lambda **options: files.append(make(**options)) or files[-1]
    )
    return files


@pytest.fixture
def loads(monkeypatch):
    """How many rows each read of a sparse file took."""
    rows, load = [], SparseOnDisk.load

    def counted(self, window, backend):
        rows.append(window.length(0))
        return load(self, window, backend)

    monkeypatch.setattr(SparseOnDisk, "load", counted)
    return rows


@each(PLAIN | {"csr": group("csr", chunks=(5000,))})
def test_memory_limit_bounds_the_working_set(container, tmp_path):
    X, y = counts(4000, 600)
    stored, options = container(X, tmp_path), {"methods": "all", "backend": "cpu", "normalize": "log"}
    gpusel.score(stored, y, **options, memory_limit="3MB")  # loads the kernels
    tracemalloc.start()
    try:
        gpusel.score(stored, y, **options, memory_limit="3MB")
        assert tracemalloc.get_traced_memory()[1] < 3e6 < X.nbytes / 3
    finally:
        tracemalloc.stop()


@linux
def test_a_map_does_not_stay_resident(tmp_path):
    np.save(tmp_path / "x.npy", np.tile(X, (100, 2)))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    gpusel.select(mapped, np.tile(y, 100), memory_limit="8MB", backend="numpy")
    entry = Path("/proc/self/smaps").read_text().partition(str(tmp_path / "x.npy"))[2]
    assert int(entry.partition("Rss:")[2].split()[0]) * 1024 < mapped.nbytes / 4


def test_ranks_take_one_more_pass_and_leave_nothing(tmp_path, spills, loads):
    picked = gpusel.select(PLAIN["csr"](X, tmp_path), y, **RANKS)
    assert 3 * len(X) <= sum(loads) < 3.02 * len(X) and len(picked)
    assert [file.closed for file in spills] == [True]


@pytest.mark.parametrize(("shift", "normalize", "passes"), [(0, None, 1), (0, "auto", 2), (-1.5, "auto", 1)])
def test_moments_take_one_pass_and_normalising_another(shift, normalize, passes, tmp_path, loads):
    matrix = counts(300, 60)[0] + shift
    gpusel.select(
        PLAIN["csr"](matrix, tmp_path), y, method="pearson", normalize=normalize, memory_limit="150kB"
    )
    assert passes <= sum(loads) / len(matrix) < passes + 0.5


def reading():
    """Whether any thread is still reading a file."""
    frames = [frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)]
    return any(frame.f_code.co_name == "load" for frame in frames)


def test_an_interrupt_leaves_nothing(tmp_path, spills, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Spill, "add", interrupted)
    with pytest.raises(KeyboardInterrupt) as kept:
        gpusel.select(PLAIN["csr"](X, tmp_path), y, **RANKS)
    assert kept.traceback and [file.closed for file in spills] == [True]
    assert not reading()


def test_no_room_for_the_spill(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match=r"x\.npy.*72\.0 KB.*1\.0 KB free.*TMPDIR"):
        gpusel.select(PLAIN["npy"](X, tmp_path), y, **RANKS)


@pytest.mark.parametrize(
    ("name", "position", "value"),
    [
        ("indptr", 7, 10**9),
        ("indptr", -1, 10**9),
        ("indptr", 0, -1),
        ("indices", -5, 60),
        ("indices", 900, -1),
    ],
)
def test_forged_structure(name, position, value, backend, tmp_path):
    PLAIN["csr"](X, tmp_path).file.close()
    with h5py.File(tmp_path / "x.h5", "r+") as file:
        file["X"][name][position] = value
        with pytest.raises(ValueError, match=r"x\.h5: The sparse matrix is corrupt"):
            gpusel.select(file["X"], y, backend=backend, memory_limit="150kB")


@pytest.mark.parametrize("store", ["npy", "hdf5", "csr", "csc"])
def test_a_file_cut_short_after_it_was_opened(store, tmp_path):
    stored = STORES[store](X, tmp_path)
    (path,) = tmp_path.iterdir()
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(ValueError, match=rf"{path.name}: .*(cut short|corrupt)"):
        gpusel.select(stored, y)


def test_damaged_chunks(tmp_path):
    stored = group("csr", chunks=(700,), compression="gzip")(X, tmp_path)
    with (tmp_path / "x.h5").open("r+b") as file:
        file.seek(stored["data"].id.get_chunk_info(5).byte_offset + 20)
        file.write(bytes(50))
    with pytest.raises(ValueError, match=r"x\.h5: it is damaged"):
        gpusel.select(stored, y, memory_limit="150kB")
    stored = STORES["zarr"](X, tmp_path)
    (tmp_path / "x.zarr/c/1/1").write_bytes(b"not a chunk")
    with pytest.raises(ValueError, match=r"x\.zarr: it is damaged"):
        gpusel.select(stored, y)


def test_a_closed_file(tmp_path):
    stored = STORES["hdf5"](X, tmp_path)
    stored.file.close()
    with pytest.raises(ValueError, match="closed"):
        gpusel.select(stored, y)

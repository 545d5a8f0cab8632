"""`gpusel bench` and `gpusel info`. No test depends on a time."""

import json

import numpy as np
import pytest

from gpusel.bench import run
from gpusel.bench.workloads import Workload
from gpusel.cli import main

SMALL = ["bench", "--samples", "40", "--genes", "300", "--classes", "3"]


@pytest.fixture
def command(capsys, monkeypatch):
    monkeypatch.setattr(run, "host_bandwidth", lambda threads: 1e10)
    monkeypatch.setattr(run, "device_bandwidth", lambda: 1e12)

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize("density", [1, 0.2])
def test_every_backend_and_method_is_measured_and_checked(gpu, command, tmp_path, density):
    status, out, err = command(*SMALL, "--density", density, "--peers", "none", "--json", tmp_path / "a.json")
    assert status == 0, err
    rows = json.loads((tmp_path / "a.json").read_text())["rows"]
    assert len(rows) == len(out.splitlines()) - 1 == 3 * 16
    assert all(row["correct"] for row in rows)
    size = run.size_in_bytes(Workload(40, 300, 3, density).make()[0])
    assert rows[0]["GB_per_s"] == pytest.approx(size / rows[0]["warm_s"] / 1e9)
    assert rows[0]["bandwidth_share"] == pytest.approx(rows[0]["GB_per_s"] / 10)


@pytest.mark.parametrize("density", [1, 0.2])
def test_methods_for_counts_get_counts(command, density):
    status, out, err = command(
        *SMALL,
        "--density",
        density,
        "--peers",
        "none",
        "--backend",
        "numpy,cpu",
        "--method",
        "seurat,pearson_residuals",
    )
    assert status == 0 and out.count("pearson_residuals") == 2, err


def test_peers_and_an_earlier_file(command, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "PEERS", {"f_classif": run.PEERS["f_classif"]})
    options, earlier = [*SMALL, "--backend", "numpy", "--method", "cosine"], tmp_path / "a.json"
    command(*options, "--json", earlier)
    status, out, _ = command(*options, "--compare", earlier)
    header, *rows = (line.split("\t") for line in out.splitlines())
    assert (status, header[-1], [row[1] for row in rows]) == (0, "speedup", ["cosine", "f_classif"])
    assert all(float(row[-1]) > 0 for row in rows)
    assert "another workload" in command(*options, "--genes", "200", "--compare", earlier)[2]
    earlier.write_text("[]")
    assert "not a file from gpusel bench" in command(*options, "--compare", earlier)[2]


def test_a_wrong_result_fails_the_run(command, monkeypatch):
    monkeypatch.setattr(
        "gpusel_kernels.cpu.over_regions", lambda term, above, *rest: np.ones(above.shape[1:])
    )
    status, _, err = command(*SMALL, "--backend", "cpu", "--method", "region", "--peers", "none")
    assert (status, err.splitlines()[-1]) == (1, "Error: Wrong results from region on cpu.")


def test_a_shape_that_cannot_fit_is_refused(command):
    assert "needs 40.0 TB" in command("bench", "--samples", 10**7, "--genes", 10**6)[2]


def test_the_cells_workload_has_its_density():
    X, y = Workload(2000, 3000, 5, 0.06).make()
    assert X.nnz / (2000 * 3000) == pytest.approx(0.06, rel=0.1)
    np.testing.assert_allclose(X.expm1().sum(axis=1), 1e4, rtol=1e-4)
    assert (np.diff(y) < 0).any()


def test_info_says_why_a_backend_is_unavailable(emulated, command):
    assert "cuda   available: cupy" in command("info")[1]
    emulated.device_count = 0
    assert "cuda   unavailable: no working NVIDIA GPU" in command("info")[1]

"""The method that docs/architecture.md adds, as one file in a copy of the package, works everywhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import gpusel

USES = """
import numpy as np, gpusel
from gpusel.cli import app

data, name = gpusel.example("srbct"), "mean_difference"
u = (data.X - data.X.min(axis=0)) / np.ptp(data.X, axis=0)
expected = u[data.y == "BL"].mean(axis=0) - u[data.y != "BL"].mean(axis=0)
np.testing.assert_allclose(gpusel.score(data, methods=name)[name][0], expected, atol=1e-5)
assert gpusel.select(data, method=name).indices[0] == expected.argmax()
assert gpusel.select(data, method=name, batch=np.arange(83) % 2, reference="NB").method == name
assert gpusel.evaluate(data, methods=name, cv=2).methods == [name]
assert gpusel.GeneSelector(name, k=5).fit_transform(data.X, data.y).shape == (83, 5)
for command in "select", "evaluate", "train -o model.json":
    app([*command.split(), "--example", "srbct", "-m", name], standalone_mode=False)
bench = "bench --samples 30 --genes 40 --backend numpy --peers none --method"
app([*bench.split(), name], standalone_mode=False)
"""


def test_a_new_method_is_one_file(tmp_path):
    package = Path(gpusel.__file__).parent
    shutil.copytree(package, tmp_path / "gpusel")
    page = (package.parent / "docs/architecture.md").read_text("utf-8")
    (tmp_path / "gpusel/methods/mean_difference.py").write_text(
        re.search(r"```python\n(.*?)```", page, re.S)[1]
    )
    path = os.pathsep.join([str(tmp_path), str(package.parent / "kernels")])
    environment = os.environ | {"PYTHONPATH": path}
    done = subprocess.run(
        [sys.executable, "-c", USES], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "by mean_difference" in done.stderr and "numpy\tmean_difference" in done.stdout

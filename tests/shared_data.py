"""The folder of real data sets, which is not part of the repository."""

import os
from pathlib import Path

import pytest

ROOT = Path(os.environ.get("GPUSEL_DATA", Path(__file__).resolve().parents[2] / "shared"))


def shared(name):
    """The path of a real file. Without it the test is skipped, or fails in CI."""
    path = ROOT / name
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is absent; set GPUSEL_DATA")
    return path

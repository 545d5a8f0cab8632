"""Every backend runs the same tests: `cuda` on the GPU if there is one, and under emulation if not."""

import os

import pytest
from hypothesis import HealthCheck, settings

from gpusel_kernels import threads
from tests import emulator

threads._LEAST_DENSE = 2**14  # The tests' small matrices are then shared among threads, as large ones are.

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

MACHINE = None if emulator.unavailable() else emulator.install()


def pytest_report_header():
    return f"cuda backend: {'emulated' if MACHINE else 'not emulated, as ' + emulator.unavailable()}"


@pytest.fixture
def gpu():
    """A GPU, real or emulated."""
    from gpusel.engine.backends import why_unavailable

    if MACHINE:
        MACHINE.reset()
        MACHINE.device_count = 1
    elif reason := why_unavailable("cuda"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    yield
    if MACHINE:
        MACHINE.reset()


@pytest.fixture
def emulated(gpu):
    """The emulated machine, for tests that set its memory or count its transfers."""
    return MACHINE or pytest.skip("needs the emulator")


@pytest.fixture(params=["numpy", "cpu", "cuda"])
def backend(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param

import pytest

from tests import emulator


@pytest.fixture(autouse=True)
def machine():
    """An emulated host with one device."""
    if reason := emulator.unavailable():
        pytest.skip(reason)
    machine = emulator.install()
    machine.reset()
    machine.device_count = 1
    yield machine
    machine.reset()


@pytest.fixture
def cp(machine):
    import cupy

    return cupy


@pytest.fixture
def jit(machine):
    from cupyx import jit

    return jit

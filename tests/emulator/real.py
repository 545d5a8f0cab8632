"""The real CuPy, imported before the stand-in takes its name, and the signatures of its functions."""

import functools
import inspect
import re
import sys

import cupy
import cupyx
import cupyx.jit
import cupyx.scipy.sparse
import cupyx.scipy.special

__all__ = ["MODULES", "bind", "cupy", "cupyx", "has_device"]

MODULES = {name: module for name, module in sys.modules.items() if name.split(".")[0] in ("cupy", "cupyx")}


def has_device():
    try:
        return cupy.cuda.runtime.getDeviceCount() > 0
    except cupy.cuda.runtime.CUDARuntimeError:
        return False


def bind(function, *args, **kwargs):
    """Return the arguments by name, or raise TypeError if the real `function` would not take them."""
    try:
        return _signature(function).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"CuPy's {function.__name__}(): {error}") from None


@functools.cache
def _signature(function):
    try:
        return inspect.signature(function)
    except ValueError:
        pass
    # Compiled functions give theirs, with C types, on the first line of the docstring.
    found = re.match(r"[\w.]+\((.*?)\)(?: ->.*)?$", (function.__doc__ or "").partition("\n")[0])
    parameters = []
    for text in re.sub(r"\[.*?\]|\(.*?\)", "", found[1] if found else "*args, **kwargs").split(","):
        name, has_default, _ = text.partition("=")
        parameters += [word + "=None" * bool(has_default) for word in name.partition(":")[0].split()[-1:]]
    if parameters[:1] == ["self"] and hasattr(function, "__self__"):
        del parameters[0]
    return inspect.signature(eval(f"lambda {', '.join(parameters)}: None"))

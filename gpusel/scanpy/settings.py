"""The defaults that follow `scanpy.settings`. They apply only if the caller has imported scanpy."""

import sys
from typing import Any

from gpusel_kernels.threads import available_threads


def _settings() -> Any:
    return getattr(sys.modules.get("scanpy"), "settings", None)


def preset(function: str, argument: str, default: Any) -> Any:
    """The default that scanpy's preset (1.13 and later) gives an argument, or `default` if it gives none."""
    defaults = getattr(getattr(_settings(), "preset", None), function, None)
    return getattr(defaults, argument, default)


def n_jobs() -> int | None:
    """The threads that `scanpy.settings.n_jobs` allows, or None if the user has not set it.

    Before 1.13 scanpy does not record what was set, so its default of 1 reads as not set.
    """
    settings = _settings()
    jobs = getattr(settings, "n_jobs", 1)
    if not ("n_jobs" in settings.model_fields_set if hasattr(settings, "model_fields_set") else jobs != 1):
        return None
    cores = available_threads()
    return max(min(jobs, cores) if jobs >= 0 else cores + 1 + jobs, 1)  # -1 is every core, as in joblib

"""Reading a command's input, and saying on stderr what was read and what was done to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpusel import files
from gpusel.cli.options import Input, Resources
from gpusel.cli.output import say
from gpusel.files import Dataset
from gpusel.files.formats import streams

_CLASSES_SHOWN = 12
_CONNECT_SECONDS = 3


@contextmanager
def opened(source: Input, resources: Resources, labelled: bool = True, **hints: Any) -> Iterator[Dataset]:
    """The data that the options name. Unless `labelled`, the file's own labels are not looked for."""
    if (source.file is None) == (source.example is None):
        raise ValueError("Name either a FILE or an --example, as in: gpusel select --example srbct")
    if source.example is not None:
        if source != Input(example=source.example):
            raise ValueError("--example brings its own labels and layout, and takes no other input option.")
        data = files.example(source.example)
    else:
        options = {name: value for name, value in vars(source).items() if name not in ("file", "example")}
        if not labelled and source.labels is None and source.label_column is None:
            options["label_column"] = False
        assert source.file is not None
        if resources.scheduler is not None and streams(source.file):
            options["backed"] = True
        options |= {"memory_limit": resources.memory_limit, "n_threads": resources.threads}
        data = files.read(source.file, **options, **hints)
    say(f"Read {data.X.shape[0]:,} samples x {data.X.shape[1]:,} genes.")
    for note in data.notes:
        say(note)
    if resources.scheduler is None:
        yield data
        return
    with _connected(resources.scheduler) as client:
        yield replace(data, X=_on_cluster(data.X, client, resources.memory_limit))


def _connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        advice = 'run pip install ".[dask]" in the gpusel checkout'
        raise ImportError(f"--scheduler needs Dask; {advice}") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {address} ({error}). Check --scheduler.") from error
    workers = len(client.nthreads())
    say(f"Connected to a cluster of {workers:,} workers." if workers else "Waiting for a worker to join.")
    return client


def _on_cluster(X: Any, client: Any, memory_limit: str | None) -> Any:
    from gpusel.engine.memory import parse_size
    from gpusel.engine.sources.base import LocalSource
    from gpusel.engine.sources.dask.to_dask import to_dask
    from gpusel.files.formats.arrays import backed
    from gpusel.inputs.matrix import as_source

    source = backed(Path(str(X.filename)), X.strides) if isinstance(X, np.memmap) else as_source(X)
    assert isinstance(source, LocalSource)
    return to_dask(source, client, None if memory_limit is None else parse_size(memory_limit))


def training(data: Dataset, all_samples: bool) -> Dataset:
    """If the file carries a split, the test samples lose their labels, which leaves them out."""
    if data.train is None or data.y is None or all_samples:
        return data
    say(f"Using its {data.train.sum():,} training samples; --all-samples uses the rest too.")
    return replace(data, y=np.where(data.train, data.y.astype(object), np.array(None)))


def say_classes(y: Any, job: str) -> None:
    """Say how large each class is. Without labels, the error names the `job` that needs them."""
    import pandas as pd

    if y is None:
        raise ValueError(f"{job} needs classes: pass --labels or --label-column.")
    sizes = pd.Series(y).value_counts().sort_index(key=lambda labels: labels.astype(str))
    shown = ", ".join(f"{label} ({size:,})" for label, size in sizes.head(_CLASSES_SHOWN).items())
    say(f"{len(sizes):,} classes: {shown}{', ...' if len(sizes) > _CLASSES_SHOWN else '.'}")

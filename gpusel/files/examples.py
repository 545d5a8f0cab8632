"""The data set that ships with the package."""

from pathlib import Path

import numpy as np

from gpusel.files.dataset import Dataset

FOLDER = Path(__file__).parents[1] / "data"


def example(name: str = "srbct") -> Dataset:
    """Load an example data set.

    Parameters
    ----------
    name : {"srbct"}
        Small round blue cell tumours (Khan et al. 2001): natural log ratios of 2,308 genes in four classes.
        ``train`` marks the study's 63 training samples; the other 20 are its test samples.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> example("srbct")
    Dataset(83 samples x 2,308 genes, labelled)
    """
    if str(name).lower() != "srbct":
        raise ValueError(f"there is no example named {name!r}; use 'srbct'")
    with np.load(FOLDER / "srbct.npz") as stored:
        # Each distinct value is stored once, which keeps float64 in little more than half the space.
        X = stored["values"][stored["codes"]]
        return Dataset(X, genes=stored["genes"], y=stored["y"], train=stored["train"], log_base=np.e)

"""The sound form of the awkward inputs: made-up counts in which only MARK differs, and is up in A."""

from pathlib import Path

import numpy as np
import pandas as pd

CASES = Path(__file__).parent / "cases"
SHEET = CASES / "sheet.csv"
COUNTS = pd.read_csv(CASES / "counts.tsv", sep="\t", index_col=0)
GENES, SAMPLES, Y = list(COUNTS.index), list(COUNTS.columns), list("AAABBB")


def assert_sound(data, genes=GENES, y=Y):
    np.testing.assert_array_equal(data.X, COUNTS.T)
    assert list(data.genes) == list(genes)
    assert list(data.y) == y


def said(data):
    return " ".join(data.notes)

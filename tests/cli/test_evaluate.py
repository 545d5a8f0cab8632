import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("split", [("--group-column", "litter", "--folds", 2), ("--train-where", "litter=1")])
def test_a_numeric_column_that_splits_the_samples_is_not_a_gene(run, split):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 3)), columns=list("pqr"))
    table.assign(group=list("ab") * 4, litter=np.repeat([1, 2], 4)).to_csv("data.csv")
    done = run("evaluate", "data.csv", "-k", 1, *split)
    assert done.status == 0 and "8 samples x 3 genes" in done.err

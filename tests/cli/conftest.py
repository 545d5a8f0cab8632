from io import StringIO
from typing import NamedTuple

import pandas as pd
import pytest

from gpusel.cli import main


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(StringIO(self.out), sep="\t", keep_default_na=False, dtype={"gene": str})


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run gpusel in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, arguments)))
        return Finished(stopped.value.code, *capsys.readouterr())

    return run

import gzip

import pytest


@pytest.fixture
def write(tmp_path):
    """Write text or bytes, untranslated, and return the path."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def folder(tmp_path):
    """Write files, given as a dict of path to text, into a folder. Names that end in .gz are gzipped."""

    def folder(files):
        for name, text in files.items():
            path = tmp_path / "run" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / "run"

    return folder

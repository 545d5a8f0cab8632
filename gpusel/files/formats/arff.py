"""Weka's ARFF, with dense or sparse rows."""

import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from gpusel.errors import InputError
from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.labels.columns import categorical
from gpusel.files.request import Request
from gpusel.files.source import contents
from gpusel.files.tables import margins
from gpusel.files.tables.axes import to_dataset
from gpusel.files.tables.layout import lines, with_newlines
from gpusel.files.tables.table import Table

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
# A token is a quoted or bare value, a brace, or a comment that runs to the end of the line.
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")


def _unquoted(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] in "'\"" else token


def _tokens(line: str) -> list[str]:
    return [token for token in _TOKEN.findall(line) if token[0] != "%"]


def _row(line: str, defaults: list[str]) -> list[str]:
    """The cells of a line of data. A sparse row lists positions and values, and the rest are `defaults`."""
    tokens = _tokens(line)
    if tokens[0] == "{":
        row, pairs = defaults.copy(), tokens[1 : tokens.index("}")]
        for position, token in zip(pairs[::2], pairs[1::2], strict=True):
            row[int(position)] = "" if token == "?" else _unquoted(token)
        return row
    tokens = tokens[: tokens.index("{")] if tokens[-1] == "}" else tokens  # A weight may follow in braces.
    if len(tokens) != len(defaults):
        raise InputError(
            f"a row ({names.listing(tokens, 3)}) has {len(tokens):,} values for {len(defaults):,} attributes"
        )
    return ["" if token == "?" else _unquoted(token) for token in tokens]


def read(path: Path, request: Request) -> Dataset:
    """Numeric attributes are genes. As in Weka, the last attribute is the class, if it can be one."""
    text = (line.strip() for *_, line in lines(with_newlines(contents(path))))
    declared = [
        _ATTRIBUTE.fullmatch(line) for line in takewhile(lambda line: line[:5].lower() != "@data", text)
    ]
    attributes = [(_unquoted(found[1]), found[2]) for found in declared if found]
    header = np.array([name for name, _ in attributes], object)
    nominal = {
        name: [_unquoted(token) for token in _tokens(kind)[1:-1]]
        for name, kind in attributes
        if kind[0] == "{"
    }
    defaults = [nominal[name][0] if name in nominal else "0" for name in header]
    cells = np.array([_row(line, defaults) for line in text if not line.startswith("%")], object)
    if not cells.size:
        raise InputError("it has no @attribute lines, or no rows after @data")
    numeric = names.looks_like([kind for _, kind in attributes], r"(numeric|real|integer)\b.*")
    numeric &= ~margins.annotation_columns(header, request)
    # A last attribute of class numbers is the class, unless genes too have only a few whole values.
    numbered = margins.like_classes(cells[:, -1]) and len(set(cells[:, -1])) > 1
    if numbered and not margins.vouched_for(header[-1:], request)[0]:
        alike = [margins.like_classes(cells[:, i]) for i in np.flatnonzero(numeric[:-1])[-20:]]
        numeric[-1] &= 2 * sum(alike) > len(alike)
    values = np.where(cells[:, numeric] == "", "nan", cells[:, numeric]).astype(float, order="C")
    table = Table(values, header[numeric], [(header[i], cells[:, i]) for i in np.flatnonzero(~numeric)])
    data = to_dataset(table, replace(request, genes_in="columns"))
    columns = data.annotations | {
        name: categorical(data.annotations[name], order) for name, order in nominal.items()
    }
    # If another attribute may be the class, the choice is left to the rules for any table.
    rivals = names.headed([name for name in columns if name != header[-1]], names.CLASS).any()
    last_is_class = header[-1] in nominal or (numbered and not numeric[-1] and not nominal)
    return replace(data, annotations=columns, y=columns[header[-1]] if last_is_class and not rivals else None)

"""Choose among several measures of each sample, such as counts and TPM."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from gpusel.errors import InputError, Option
from gpusel.files import names
from gpusel.files.names import Texts
from gpusel.files.request import Request, column_named
from gpusel.types import Mask

_MEASURE = (
    r"(?:raw|read|expected|norm(?:ali[sz]ed)?|ms/ms)?[ _.]?counts?|tpm|[fr]pkm|cpm|(?:max)?(?:lfq[ _.])?intensity"
    r"|ibaq|(?:razor \+ )?(?:unique )?peptides|sequence coverage|avg_signal|detection[ _.]pval(?:ue)?"
)
_BEFORE = re.compile(rf"(?P<measure>{_MEASURE})[ _.:-]+(?P<sample>.+)", re.IGNORECASE)
_AFTER = re.compile(rf"(?P<sample>.+?)[ _.:-]+\(?(?P<measure>{_MEASURE})\)?", re.IGNORECASE)


def which_measure(measures: Iterable[str]) -> InputError:
    listed = names.listing(measures, 12)
    return InputError(f"each sample has several measures ({listed}); choose with ", Option("value_column"))


def one_sample(measures: Iterable[str]) -> InputError:
    return InputError(
        f"this is one sample, and its columns ({names.listing(measures)}) are measures of it; "
        "give the folder that has a file for each sample"
    )


def other_measures(columns: Texts, request: Request) -> Mask:
    """In a table with columns such as 'a1_count' and 'a1_TPM', those that are not of the measure to read."""
    measures = np.full(len(columns), "", object)
    samples = Counter[str]()
    for i in np.flatnonzero(names.looks_like(columns, f".*({_MEASURE}).*")):
        if found := _BEFORE.fullmatch(columns[i]) or _AFTER.fullmatch(columns[i]):
            measures[i] = found["measure"]
            samples[found["sample"]] += 1
    kinds = [kind for kind, times in Counter(measures).items() if kind and times > 1]
    if request.value_column:
        return measures != column_named(request.value_column, kinds, "measure")
    if len(kinds) == 1 and request.listed(list(samples)).sum() > 1:
        return (measures != kinds[0]) & ~request.listed(columns)
    if len(kinds) < 2 or max(samples.values()) < 2:
        return np.zeros(len(columns), bool)
    in_sheet = set(measures[names.among(columns, [name for sheet in request.sheets for name in sheet.ids])])
    if len(in_sheet) != 1:
        raise which_measure(kinds)
    return measures != in_sheet.pop()

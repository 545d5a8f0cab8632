"""A result's settings as sentences, for a reader who did not run the command."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpusel.methods.selection import Selection
from gpusel.statistics.evidence import SIGNIFICANT

Facts = Mapping[str, Any]

_LOOKS = {
    "abundances": "They look like unlogged counts, so differences in depth may have picked the genes.",
    "logarithms": "They look like logarithms already.",
    "linear": "They look like neither counts nor logarithms.",
}
_TESTS = {
    "moderated_t": "a moderated t-test with a mean-variance trend (Smyth 2004; Law et al. 2014)",
    "wilcoxon": "the Wilcoxon rank-sum test, by its normal approximation with a correction for ties",
    "t-test": "Welch's t-test",
}
_FILTERS = {
    "max_fdr": "an FDR of at most {:g}",
    "min_log2_fold_change": "a log2 fold change of at least {:g} in size",
    "min_detected": "detection in a share of at least {:g} of the samples, on the side where it is higher",
}


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: list[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def warning(picked: Selection) -> tuple[str, str] | None:
    """A headline and its explanation, if the picks cannot be told from noise."""
    if picked.n_significant != 0:
        return None
    if all(count is None for count in picked.significant_by_class.values()):
        return (
            "There are no p-values, as there are too few replicates.",
            "Nothing here can tell a real difference from noise.",
        )
    advice = " The picks below are only the top of a ranking, and may all be noise." * bool(len(picked))
    return "No gene is significant.", f"None has an FDR under {SIGNIFICANT} in any class.{advice}"


def values(settings: Facts, source: Facts) -> str:
    """What was done to the values, even if that was nothing. `source` may name a column of `replicate`s."""
    if settings.get("normalize"):
        total = settings.get("target_sum")
        target = f"a total of {total:,.10g}" if total else "the same total"
        done = [f"Each sample was scaled to {target}, and then ln(1 + x) was taken."]
    else:
        done = [
            "They were used as given, not normalised or logged.",
            _LOOKS.get(settings.get("scale", ""), ""),
        ]
    if column := source.get("replicate"):
        done.insert(0, f"The cells of each class and {column!r} were summed into one sample.")
    if filled := settings.get("filled_values"):
        what = "Zero" if settings.get("filled_with") == "zero" else "The gene's mean"
        done.append(f"{what} took the place of {counted(filled, 'missing value')}.")
    if dropped := settings.get("dropped_genes"):
        done.append(f"Missing values ruled out {counted(dropped, 'gene')}.")
    return " ".join(done).strip()


def adjustment(settings: Facts, source: Facts) -> str:
    """`source` may name the columns behind the design, as `batch` and `covariates`."""
    terms = []
    if batches := settings.get("batches"):
        column = f" from the column {source['batch']!r}" if source.get("batch") else ""
        terms.append(f"{batches:,} batches{column}")
    if columns := settings.get("covariates"):
        names = [repr(name) for name in source.get("covariates") or []]
        terms += names or [counted(columns, "column") + " of covariates"]
    text = listed(terms) or "nothing: no batches and no covariates"
    return f"{text[0].upper()}{text[1:]}."


def comparison(picked: Selection) -> str:
    assert picked.classes is not None
    settings = picked.settings
    if settings["reference"] is not None:
        first, *more = picked.significant_by_class
        return f"{'Each class' if more else f'The class {first}'} against the reference, {settings['reference']}."
    if len(picked.classes) == 2:
        return "The two classes against each other, with no reference."
    numbers = "p-values and fold changes" if picked.method == settings["test"] else "p-values"
    equal = f" For the {numbers}, those classes count equally, whatever their sizes."
    return "Each class against all the others, with no reference." + equal * (
        settings["test"] == "moderated_t"
    )


def test(picked: Selection, of_cells: bool) -> str:
    name, counts = picked.settings["test"], picked.significant_by_class
    untested = [str(label) for label, count in counts.items() if count is None]
    if len(untested) == len(counts):
        return "None can be had without replicates."
    text = f"Two-sided, from {_TESTS.get(name, name)}."
    if name != picked.method:
        text += f" The genes were picked by {picked.method}, which has no test of its own."
    text += " The FDR is Benjamini and Hochberg's, for each class, over all genes that vary."
    if untested:
        named = untested if len(untested) <= 5 else [counted(len(untested), "class", "classes")]
        text += f" There are too few replicates to test {listed(named)}."
    if of_cells:
        text += (
            " Each cell counts as a replicate, and classes that were clustered from these values are bound to"
            " differ. So these p-values rank genes, but do not show that a difference holds across donors."
        )
    return text


def fold_change(settings: Facts) -> str:
    base = settings["log_base"]
    means = "means, after the adjustment" if settings["batches"] or settings["covariates"] else "means"
    if base is None:
        return f"The log2 of the ratio of the {means}. The values are taken not to be logarithms."
    text = f"The difference of the {means}, converted to log2."
    if settings["normalize"]:
        return f"{text} The means are of the natural logarithms above."
    shown = "e" if base == np.e else f"{base:g}"
    return f"{text} The values are assumed to be logarithms to base {shown}; --log-base sets that."


def filters(settings: Facts) -> str:
    """What a gene had to show, or "" without filters."""
    needed = [text.format(settings[name]) for name, text in _FILTERS.items() if name in settings]
    return f"To be picked for a class, a gene needed {listed(needed)}." if needed else ""

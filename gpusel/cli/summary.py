"""Saying on stderr what was done to the values, and what a selection amounts to."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpusel.cli.output import say
from gpusel.methods.selection import Selection
from gpusel.statistics.evidence import SIGNIFICANT

_AS_GIVEN = {
    "abundances": "they look like unlogged counts, so depth may pick the genes",
    "logarithms": "they look like logarithms",
    "linear": "they do not look like counts; --normalize log treats them as such",
}


def say_preparation(settings: Mapping[str, Any]) -> None:
    """Always says whether the values were normalised."""
    if settings.get("normalize"):
        say(f"Normalised the counts to {settings['target_sum']:,.10g} a sample, and took log1p.")
    else:
        reason = _AS_GIVEN.get(settings.get("scale", ""))
        say(f"Used the values as they are, not normalised{f': {reason}' if reason else ''}.")
    if settings.get("filled_values"):
        what = "0" if settings.get("filled_with") == "zero" else "their gene's mean"
        say(f"Filled {settings['filled_values']:,} missing values with {what}.")
    if settings.get("dropped_genes"):
        say(f"Left out {settings['dropped_genes']:,} genes with missing values.")


def say_selection(picked: Selection) -> None:
    """Whether anything is significant comes first, as a list of noise looks like any other."""
    settings, count = picked.settings, picked.n_significant
    if set(picked.significant_by_class.values()) == {None}:
        say("No gene can be called significant: there are too few replicates for a test.")
    elif count is not None and not count:
        say(
            f"No gene is significant (FDR under {SIGNIFICANT}, by {settings['test']}): these picks may be noise."
        )
    elif count is not None:
        say(
            f"{count:,} gene{'s are' if count > 1 else ' is'} significant "
            f"(FDR under {SIGNIFICANT}, by {settings['test']})."
        )
    say_preparation(settings)
    if "excluded_genes" in settings:
        say(f"--exclude matches {settings['excluded_genes']:,} genes.")
    if settings.get("log_base") and not settings["normalize"]:
        base = "e" if settings["log_base"] == np.e else f"{settings['log_base']:g}"
        say(
            f"Fold changes take the values for logarithms to base {base}; --log-base sets that, or 0 if they are none."
        )
    say(f"Picked {len(picked):,} genes by {picked.method}, on the {picked.backend} backend.")

"""`gpusel pairs`."""

import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

import gpusel
from gpusel.checks import one_of, whole_number
from gpusel.cli.design import designed
from gpusel.cli.options import (
    AllSamples,
    Comparison,
    Genes,
    Input,
    Output,
    Resources,
    Values,
    gene_count,
    option,
)
from gpusel.cli.output import TABLE_FORMATS, check_targets, deliver, say
from gpusel.cli.reading import opened, say_classes, training
from gpusel.cli.summary import say_preparation
from gpusel.methods.pairs.summaries import EFFECTS, SUMMARIES

if TYPE_CHECKING:
    import pandas as pd


# The shared groups of options, without those that mean nothing here. A field with `init=False` is no option.
@dataclass
class _Values(Values):
    log_base: float | None = field(default=None, init=False)
    n_regions: int = field(default=0, init=False)


@dataclass
class _Batches(Comparison):
    covariate: list[str] | None = field(default=None, init=False)
    reference: list[str] | None = field(default=None, init=False)


@dataclass
class _Genes(Genes):
    include: list[str] | None = field(default=None, init=False)
    max_fdr: float | None = field(default=None, init=False)
    min_log2_fold_change: float | None = field(default=None, init=False)
    min_detected: float | None = field(default=None, init=False)


def pairs(
    source: Input,
    values: _Values,
    resources: Resources,
    batches: _Batches,
    genes: _Genes,
    classes: Annotated[
        list[str] | None, option("List only this class. May be repeated.", "--class", metavar="CLASS")
    ] = None,
    between: Annotated[
        tuple[str, str] | None, option("List the genes that are higher in A than in B.", metavar="A B")
    ] = None,
    sort_by: Annotated[
        str | None,
        option("The column to rank by: by default auc_min, or auc for one pair.", metavar="COLUMN"),
    ] = None,
    k: Annotated[str, option("How many genes for each class.", "-k", metavar="N|all")] = "10",
    no_auc: Annotated[bool, option("Skip the AUC, and rank by Cohen's d.", "--no-auc")] = False,
    all_samples: AllSamples = False,
    output: Output = None,
) -> None:
    """Compare all pairs of classes, to find the genes that tell a class from even its nearest sibling.

    \b
    gpusel pairs --example srbct
    gpusel pairs cells.h5ad --label-column cell_type --batch-column donor -k all -o pairs.tsv
    gpusel pairs cells.h5ad --label-column cell_type --between Treg "T helper"
    """
    check_targets([(output, TABLE_FORMATS)], [source.file, source.labels, *genes.files()])
    if between and classes:
        raise ValueError("Pass either --class or --between, not both.")
    count = None if gene_count(k) == "all" else whole_number("k", gene_count(k), 1)
    columns = [*EFFECTS[no_auc:]] if between else [f"{e}_{s}" for e in EFFECTS[no_auc:] for s in SUMMARIES]
    key = one_of("sort_by", sort_by or columns[0], columns)
    settings = {**values.arguments(), **resources.arguments(), **genes.arguments()}
    del settings["include"]
    with opened(source, resources, annotations=batches.columns()) as whole:
        data = training(whole, all_samples)
        say_classes(data.y, "Comparing pairs")
        _require_classes(data.y, between or classes or [])
        with designed(data, batches, resources) as (data, design):
            found = gpusel.pairwise(data, batch=design["batch"], auc=not no_auc, **settings)
        say_preparation(found.settings)
        if between:
            table = _best(found.between(*between), key, count)
        else:
            import pandas as pd

            best = {label: _best(found.to_frame(label), key, count) for label in classes or found.classes}
            table = pd.concat(best, names=["class"]).reset_index("class")
    say(f"Ranked {len(found.genes):,} genes by {key}, on the {found.backend} backend.")
    if output is None and not between and sys.stdout.isatty():
        summary = key.rpartition("_")[2]
        table = table.drop(columns=[name for name in columns if not name.endswith(summary)])
        say(f"Showing each effect's {summary} over the other classes; -o FILE writes every summary.")
    deliver(table, output, {"backend": found.backend, "settings": found.settings, "sorted_by": key})


def _require_classes(y: Any, wanted: tuple[str, str] | list[str]) -> None:
    """A mistyped class is refused before the work starts."""
    import pandas as pd

    known = sorted(map(str, pd.Series(y).dropna().unique()))
    for label in wanted:
        one_of("class name", label, known)


def _best(table: "pd.DataFrame", key: str, count: int | None) -> "pd.DataFrame":
    """Many genes can reach an AUC of 1, so ties go to the higher Cohen's d."""
    keys = [key, key.replace("auc", "cohens_d")] if key.startswith("auc") else [key]
    best = table.sort_values(keys, ascending=False, kind="stable").iloc[:count].copy()
    best.insert(0, "rank", range(1, len(best) + 1))
    return best

"""`gpusel evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gpusel
from gpusel.checks import one_of
from gpusel.cli.design import designed
from gpusel.cli.options import (
    Alpha,
    Comparison,
    Direction,
    Genes,
    Input,
    Output,
    Resources,
    Values,
    gene_list,
    option,
    whole_numbers,
)
from gpusel.cli.output import TABLE_FORMATS, check_targets, deliver, say
from gpusel.cli.products import Report, report_target, write_report
from gpusel.cli.reading import opened, say_classes
from gpusel.cli.summary import say_preparation
from gpusel.files import Dataset

if TYPE_CHECKING:
    import pandas as pd

    from gpusel.evaluation.result import Evaluation

_TABLES = ("accuracy", "per-class", "hardest-pairs", "confusion", "frequency", "overlap", "predictions")


def evaluate(
    source: Input,
    values: Values,
    resources: Resources,
    comparison: Comparison,
    genes: Genes,
    methods: Annotated[
        str | None, option("Methods as for select, or all.", "--methods", "--method", "-m", metavar="A,B,...")
    ] = None,
    lists: Annotated[
        list[str] | None,
        option("A fixed list of genes to score. May be repeated.", "--genes", metavar="A,B|FILE"),
    ] = None,
    k: Annotated[str | None, option("Gene counts; by default 10 a class.", "-k", metavar="N,N,...")] = None,
    direction: Direction = "both",
    classifier: Annotated[
        str, option("bayes, or one of scikit-learn's: logistic, svm, knn or forest.", metavar="NAME")
    ] = "bayes",
    alpha: Alpha = None,
    own_counts: Annotated[
        bool | None,
        option(
            "Also classify by totals over only the picked genes; by default for counts.",
            "--own-counts/--no-own-counts",
        ),
    ] = None,
    folds: Annotated[
        int | None, option("Stratified folds; by default 5.", panel="Splits", metavar="N")
    ] = None,
    repeats: Annotated[int, option("Deal the folds this many times.", panel="Splits", metavar="N")] = 1,
    group_column: Annotated[
        str | None,
        option("Keep each patient, batch or the like on one side.", panel="Splits", metavar="NAME"),
    ] = None,
    split: Annotated[bool, option("Use the file's own train/test split.", "--split", panel="Splits")] = False,
    train_where: Annotated[
        str | None,
        option("Train on these samples and test the rest.", panel="Splits", metavar="COLUMN=VALUE"),
    ] = None,
    seed: Annotated[int, option("Seeds the folds and the classifier.", panel="Splits", metavar="N")] = 0,
    table: Annotated[
        str,
        option(
            f"accuracy or, for the best method and k, one of {', '.join(_TABLES[1:])}.",
            metavar="NAME",
        ),
    ] = "accuracy",
    output: Output = None,
    report: Report = None,
) -> None:
    """Compare methods and gene counts by how well they classify held-out samples.

    \b
    gpusel evaluate --example srbct --methods all -k 10,20,40
    gpusel evaluate --example srbct --split --table confusion
    gpusel evaluate counts.tsv --labels samples.csv --label-column group --group-column patient
    gpusel evaluate cells.h5ad --label-column cell_type -m wilcoxon,cosg --classifier logistic
    gpusel evaluate cells.h5ad --label-column cell_type --genes panel.txt --table per-class
    """
    targets = [(output, TABLE_FORMATS), report_target(report)]
    files = [item for item in gene_list(lists) if isinstance(item, Path)]
    check_targets(targets, [source.file, source.labels, *genes.files(), *files])
    table = one_of("--table", table.replace("_", "-"), _TABLES)
    if split + (train_where is not None) + (folds is not None or repeats != 1) > 1:
        raise ValueError("Choose one of --split, --train-where, and --folds with --repeats.")
    settings: dict[str, Any] = {
        "methods": methods and [name.strip() for name in methods.split(",")],
        "k": None if k is None else whole_numbers("-k", k),
        "genes": _named_lists(lists or []) or None,
        "classifier": classifier,
        "direction": direction,
        "own_counts": "auto" if own_counts is None else own_counts,
        **genes.arguments(),
        **values.arguments(),
        **resources.arguments(),
    }
    named = [*comparison.columns(), group_column, train_where and train_where.partition("=")[0].strip()]
    with opened(source, resources, annotations=[name for name in named if name]) as data:
        say_classes(data.y, "evaluate")
        with designed(data, comparison, resources) as (data, design):
            groups = None if group_column is None else _column(data, group_column)
            result = gpusel.evaluate(
                data, cv=folds, repeats=repeats, groups=groups, train=_training(data, split, train_where),
                alpha=alpha, random_state=seed, **design, **settings,
            )  # fmt: skip
    say_preparation(result.settings)
    splits, (method, count) = result.settings["splits"], result.best()
    say(f"Tested on {splits:,} split{'s' * (splits > 1)}, on the {result.backend} backend.")
    if simplified := result.settings.get("simplified_splits"):
        say(f"In {simplified:,} of them the training samples could support only part of the design.")
    if lists:
        say("A list that was picked from these same samples scores too high here.")
    if len(result.methods) * len(result.k) > 1:
        say(f"Best balanced accuracy: {method} with {count:,} genes.")
    about = {"backend": result.backend, "settings": result.settings, "best": {"method": method, "k": count}}
    if report is not None:
        write_report(report, source, result, **design, replicate=comparison.replicate_column)
    deliver(_table(result, table), output, about)


def _named_lists(given: list[str]) -> dict[str, list[str | Path]]:
    """A file gives its list its name. Genes that are typed out are all one list, named genes."""
    lists: dict[str, list[str | Path]] = {}
    for item in gene_list(given):
        lists.setdefault(str(item) if isinstance(item, Path) else "genes", []).append(item)
    return lists


def _column(data: Dataset, name: str) -> Any:
    from gpusel.files.labels.choosing import named

    return data.annotations[named(data.annotations, name)]


def _training(data: Dataset, split: bool, where: str | None) -> Any:
    """The mask of training samples, or None to cross-validate."""
    if where is not None:
        name, equals, value = where.partition("=")
        if not equals:
            raise ValueError(f"--train-where takes COLUMN=VALUE, such as batch=1, not {where!r}.")
        column = _column(data, name.strip()).astype(str)
        return column == one_of(f"value of {name}", value.strip(), sorted(set(column.tolist())))
    if split and data.train is None:
        raise ValueError("The file has no train/test split. Name one with --train-where COLUMN=VALUE.")
    if not split and data.train is not None:
        say("Cross-validating on all samples; --split uses the file's own train/test split.")
    return data.train if split else None


def _table(result: "Evaluation", name: str) -> "pd.DataFrame":
    if name == "accuracy":
        return result.to_frame()
    table = getattr(result, name.replace("-", "_"))()
    if name not in ("confusion", "overlap"):
        return table
    corner = "true class" if name == "confusion" else "method"
    return table.rename(columns=str).reset_index(names=corner, allow_duplicates=True)

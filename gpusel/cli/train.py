"""`gpusel train`."""

from pathlib import Path
from typing import Annotated, Any

import gpusel
from gpusel.cli.design import designed
from gpusel.cli.options import (
    AllSamples,
    Alpha,
    Comparison,
    Direction,
    GeneCount,
    Genes,
    Input,
    Resources,
    Values,
    gene_count,
    methods_help,
    option,
)
from gpusel.cli.output import check_targets, deliver, say
from gpusel.cli.reading import opened, say_classes, training
from gpusel.cli.summary import say_selection
from gpusel.files.labels.choosing import named


def train(
    source: Input,
    values: Values,
    resources: Resources,
    comparison: Comparison,
    genes: Genes,
    output: Annotated[Path, option("The model to write: .json.", "--output", "-o", metavar="FILE")],
    method: Annotated[
        str | None, option(methods_help(labelled_only=True), "--method", "-m", metavar="NAME")
    ] = None,
    k: GeneCount = None,
    direction: Direction = "both",
    classifier: Annotated[
        str, option("Naive Bayes or logistic regression.", metavar="bayes|logistic")
    ] = "bayes",
    alpha: Alpha = None,
    own_counts: Annotated[
        bool, option("Take totals over only the picked genes, for a targeted assay.", "--own-counts")
    ] = False,
    all_samples: AllSamples = False,
    group_column: Annotated[
        str | None, option("Keep each patient or the like in one fold.", panel="Calibration", metavar="NAME")
    ] = None,
    seed: Annotated[int, option("Seeds the folds.", panel="Calibration", metavar="N")] = 0,
    no_calibration: Annotated[
        bool, option("Keep the classifier's own probabilities.", "--no-calibration", panel="Calibration")
    ] = False,
) -> None:
    """Pick genes, fit a classifier on them and save the model for predict.

    \b
    gpusel train --example srbct -o model.json
    gpusel train counts.tsv --labels samples.csv --label-column group -k 50 -o model.json
    gpusel train cells.h5ad --label-column cell_type -m panel --classifier logistic --own-counts -o model.json
    """
    check_targets([(output, (".json",))], [source.file, source.labels, *genes.files()])
    settings: dict[str, Any] = {"method": method, "k": gene_count(k), "direction": direction, "alpha": alpha}
    settings |= {"classifier": classifier, "own_counts": own_counts, "calibrate": not no_calibration}
    settings |= {"random_state": seed, **genes.arguments(), **values.arguments(), **resources.arguments()}
    columns = comparison.columns() + ([group_column] if group_column else [])
    with opened(source, resources, annotations=columns) as whole:
        data = training(whole, all_samples)
        say_classes(data.y, "train")
        with designed(data, comparison, resources) as (data, design):
            groups = group_column and named(data.annotations, group_column)
            model = gpusel.train(data, groups=groups, **design, **settings)
    assert model.selection is not None
    say_selection(model.selection)
    if (accuracy := model.about["accuracy"]) is not None:
        say(
            f"In cross-validation {accuracy:.1%} of the calls were right; the probabilities are calibrated to that."
        )
    if own_counts:
        say("The model needs only its own genes.")
    model.save(output)
    say(f"Wrote {output}.")
    deliver(model.selection.to_frame(), None)

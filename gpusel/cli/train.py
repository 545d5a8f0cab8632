"""`gpusel train`."""

from pathlib import Path
from typing import Annotated

from gpusel.cli.design import designed
from gpusel.cli.options import Comparison, Direction, Genes, Input, Resources, Values, methods_help, option
from gpusel.cli.output import check_targets, deliver, say
from gpusel.cli.reading import opened, say_classes, training
from gpusel.cli.summary import say_selection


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
    k: Annotated[int | None, option("How many genes; by default 10 a class.", "-k", metavar="N")] = None,
    direction: Direction = "both",
    alpha: Annotated[float | None, option("Smoothing; by default 1/regions.", metavar="A")] = None,
    all_samples: Annotated[bool, option("Ignore the file's train/test split.", "--all-samples")] = False,
) -> None:
    """Pick genes, fit naive Bayes on them and save the model for predict.

    \b
    gpusel train --example srbct -o model.json
    gpusel train counts.tsv --labels samples.csv --label-column group -k 50 -o model.json
    """
    from gpusel.models import model, model_file

    check_targets([(output, (".json",))], [source.file, source.labels, *genes.files()])
    settings = {**genes.arguments(), **values.arguments(), **resources.arguments()}
    with opened(source, resources, annotations=comparison.columns()) as whole:
        data = training(whole, all_samples)
        if data.y is None:
            raise ValueError("train needs classes: pass --labels or --label-column.")
        say_classes(data.y)
        with designed(data, comparison, resources) as (data, design):
            fitted, picked = model.train(
                data, data.y, method=method, k=k, direction=direction, alpha=alpha, **design, **settings
            )
    say_selection(picked)
    model_file.save(fitted, output)
    say(f"Wrote {output}.")
    deliver(picked.to_frame(), None)

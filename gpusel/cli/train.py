"""`gpusel train`."""

from pathlib import Path
from typing import Annotated

from gpusel.cli.options import Direction, Input, Resources, Values, option
from gpusel.cli.output import check_targets, deliver, say
from gpusel.cli.reading import opened, say_classes, say_preparation, training


def train(
    source: Input,
    values: Values,
    resources: Resources,
    output: Annotated[Path, option("The model to write: .json.", "--output", "-o", metavar="FILE")],
    method: Annotated[
        str | None, option("A method with labels, as for select.", "--method", "-m", metavar="NAME")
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

    check_targets([(output, (".json",))], [source.file, source.labels])
    settings = {**values.arguments(), **resources.arguments()}
    with opened(source, resources) as whole:
        data = training(whole, all_samples)
        if data.y is None:
            raise ValueError("train needs classes: pass --labels or --label-column.")
        say_classes(data.y)
        fitted, picked = model.train(
            data, data.y, method=method, k=k, direction=direction, alpha=alpha, **settings
        )
    say_preparation(picked.settings)
    say(f"Picked {len(picked):,} genes by {picked.method}, on the {picked.backend} backend.")
    model_file.save(fitted, output)
    say(f"Wrote {output}.")
    deliver(picked.to_frame(), None)

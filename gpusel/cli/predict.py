"""`gpusel predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gpusel
from gpusel.cli.options import Input, Output, Resources, option
from gpusel.cli.output import TABLE_FORMATS, check_targets, deliver, say
from gpusel.cli.reading import opened
from gpusel.cli.summary import say_preparation

if TYPE_CHECKING:
    import pandas as pd


def predict(
    source: Input,
    resources: Resources,
    model: Annotated[Path, option("A model that train wrote.", metavar="FILE")],
    allow_absent: Annotated[
        bool, option("Go on without genes that the data lacks.", "--allow-absent")
    ] = False,
    any_scale: Annotated[
        bool, option("Go on if the values lie far outside those of training.", "--any-scale")
    ] = False,
    output: Output = None,
) -> None:
    """Classify new samples with a saved model. Genes are matched by name.

    \b
    gpusel predict --example srbct --model model.json
    gpusel predict new.tsv --model model.json -o classes.csv
    gpusel predict new.tsv --model model.json --labels samples.csv --label-column group
    """
    check_targets([(output, TABLE_FORMATS)], [source.file, source.labels, model])
    fitted = gpusel.Model.load(model)
    with opened(source, resources, labelled=False, known_genes=fitted.training_genes) as data:
        table = fitted.predict_table(
            data, allow_absent=allow_absent, any_scale=any_scale, **resources.arguments()
        )
    say_preparation({"normalize": fitted.target_sum, "target_sum": fitted.target_sum})
    for note in table.attrs["notes"]:
        say(note)
    if data.y is not None:
        table.insert(1, "class", data.y)
        _say_accuracy(table, data.train)
    deliver(table, output, {"model": fitted.about, "notes": table.attrs["notes"]})


def _say_accuracy(table: "pd.DataFrame", train: Any) -> None:
    """A file's own training samples are not counted."""
    known = table[table["class"].notna() & (True if train is None else ~train)]
    pairs = zip(known["class"], known["predicted"], strict=True)
    right = sum(true == predicted or str(true) == str(predicted) for true, predicted in pairs)
    kind = "labelled" if train is None else "test"
    say(f"{right:,} of {len(known):,} {kind} samples are classified correctly.")

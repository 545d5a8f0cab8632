"""`gpusel select`."""

from pathlib import Path
from typing import Annotated, Any

import gpusel
from gpusel.cli.options import Direction, Input, Resources, Values, option
from gpusel.cli.output import TABLE_FORMATS, check_targets, deliver, say
from gpusel.cli.products import (
    MATRIX_FORMATS,
    Report,
    report_target,
    write_gene_sets,
    write_matrix,
    write_report,
)
from gpusel.cli.reading import opened, say_classes, say_preparation, training


def select(
    source: Input,
    values: Values,
    resources: Resources,
    method: Annotated[
        str | None,
        option(
            "balanced_region (the default with labels), region, pearson, spearman, euclidean, cosine, "
            "information_gain, mutual_information, signal_to_noise, wilcoxon, t-test, cosg, "
            "or pca_loading (the default without).",
            "--method",
            "-m",
            metavar="NAME",
        ),
    ] = None,
    k: Annotated[int | None, option("How many genes; by default 10 a class.", "-k", metavar="N")] = None,
    direction: Direction = "both",
    omega: Annotated[
        float | None, option("For pca_loading, 0 to 1: higher keeps more genes. Default 0.5.", metavar="W")
    ] = None,
    n_components: Annotated[
        str | None, option("For pca_loading: leading components.", metavar="N|all")
    ] = None,
    all_samples: Annotated[bool, option("Ignore the file's train/test split.", "--all-samples")] = False,
    output: Annotated[
        Path | None, option("Write the table: .tsv, .csv, .json or .gmt.", "--output", "-o", metavar="FILE")
    ] = None,
    matrix_out: Annotated[
        Path | None, option("Write the picked genes' values: .tsv, .csv or .npz.", metavar="FILE")
    ] = None,
    report: Report = None,
) -> None:
    """Pick marker genes or, without labels, the genes that carry the most structure.

    \b
    gpusel select --example srbct
    gpusel select counts.tsv --labels samples.csv --label-column group -k 50
    gpusel select cells.h5ad --label-column cell_type -m wilcoxon --direction up
    gpusel select data.gct --labels data.cls -o markers.csv --report markers.html
    gpusel select expression.csv --genes-in rows --omega 0.3
    """
    targets = [(output, (*TABLE_FORMATS, ".gmt")), (matrix_out, MATRIX_FORMATS), report_target(report)]
    check_targets(targets, [source.file, source.labels])
    unsupervised: dict[str, Any] = {} if omega is None else {"omega": omega}
    if n_components is not None:
        unsupervised["n_components"] = int(n_components) if n_components.isdecimal() else n_components
    if unsupervised and method not in (None, "pca_loading"):
        raise ValueError(f"--omega and --n-components are options of pca_loading, not of {method}.")
    labelled = method != "pca_loading" and not unsupervised
    with opened(source, resources, labelled) as whole:
        data = training(whole, all_samples or not labelled)
        y = data.y if labelled else None
        if y is not None:
            say_classes(y)
        elif labelled and method is not None:
            raise ValueError(f"--method {method} needs classes: pass --labels or --label-column.")
        elif labelled:
            say("There are no labels, so genes are picked by the structure that they carry.")
        settings = {**unsupervised, **values.arguments(), **resources.arguments()}
        picked = gpusel.select(data, y, method=method, k=k, direction=direction, **settings)
        say_preparation(picked.settings)
        say(f"Picked {len(picked):,} genes by {picked.method}, on the {picked.backend} backend.")
        if matrix_out is not None or report is not None:
            from gpusel.picked import PickedValues

            scored = PickedValues(picked, data, y, **resources.arguments())
            if matrix_out is not None:
                write_matrix(whole, scored, matrix_out)
            if report is not None:
                write_report(report, source, scored)
    if output is not None and output.suffix.lower() == ".gmt":
        write_gene_sets(picked, output)
    else:
        about = {"method": picked.method, "backend": picked.backend, "settings": picked.settings}
        deliver(picked.to_frame(), output, about)

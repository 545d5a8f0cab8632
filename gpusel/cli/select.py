"""`gpusel select`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

import gpusel
from gpusel.cli.options import Input, Resources, Values, option
from gpusel.cli.output import TABLE_FORMATS, check_targets, deliver, inert, say, write_table
from gpusel.cli.reading import opened, say_classes, say_preparation, training
from gpusel.files import Dataset
from gpusel.files.atomic import atomic_path

if TYPE_CHECKING:
    from gpusel.results import Selection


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
    direction: Annotated[str, option("Prefer genes that go this way.", metavar="both|up|down")] = "both",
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
        Path | None, option("Write the picked genes' values, as read: .tsv, .csv or .npz.", metavar="FILE")
    ] = None,
) -> None:
    """Pick marker genes or, without labels, the genes that carry the most structure.

    \b
    gpusel select --example srbct
    gpusel select counts.tsv --labels samples.csv --label-column group -k 50 -o markers.csv
    gpusel select cells.h5ad --label-column cell_type --method wilcoxon --direction up
    gpusel select expression.csv --genes-in rows --omega 0.3
    """
    targets = [(output, (*TABLE_FORMATS, ".gmt")), (matrix_out, (".tsv", ".csv", ".npz"))]
    check_targets(targets, [source.file, source.labels])
    unsupervised: dict[str, Any] = {} if omega is None else {"omega": omega}
    if n_components is not None:
        unsupervised["n_components"] = int(n_components) if n_components.isdecimal() else n_components
    labelled = method != "pca_loading" and (method is not None or not unsupervised)
    with opened(source, resources, labelled) as whole:
        data = training(whole, all_samples or not labelled)
        y = data.y if labelled else None
        if y is not None:
            say_classes(y)
        elif labelled and method is not None:
            raise ValueError(f"--method {method} needs classes: pass --labels or --label-column.")
        settings = {**unsupervised, **values.arguments(), **resources.arguments()}
        picked = gpusel.select(data, y, method=method, k=k, direction=direction, **settings)
        say_preparation(picked.settings)
        say(f"Picked {len(picked):,} genes by {picked.method}, on the {picked.backend} backend.")
        if matrix_out is not None:
            _write_matrix(whole, picked, matrix_out)
    if output is not None and output.suffix.lower() == ".gmt":
        _write_gene_sets(picked, output)
    else:
        about = {"method": picked.method, "backend": picked.backend, "settings": picked.settings}
        deliver(picked.to_frame(), output, about)


def _write_gene_sets(picked: "Selection", path: Path) -> None:
    """One set for each class and direction, by symbol where there is one."""
    table = picked.to_frame()
    names = (
        table["symbol"].where(table["symbol"].fillna("") != "", table["gene"])
        if "symbol" in table
        else table["gene"]
    )
    sets = (
        table["class"].astype(str) + "_" + table["direction"]
        if "class" in table
        else [picked.method] * len(table)
    )
    rows = [
        [name, f"gpusel {picked.method}", *genes.unique()] for name, genes in names.groupby(np.asarray(sets))
    ]
    with atomic_path(path) as temporary:
        temporary.write_text(
            "".join("\t".join(inert(str(cell)) for cell in row) + "\n" for row in rows), "utf-8"
        )
    say(f"Wrote {path}.")


def _write_matrix(data: Dataset, picked: "Selection", path: Path) -> None:
    """Samples as rows, in a form that gpusel reads back."""
    import pandas as pd

    from gpusel.engine.view import open_view
    from gpusel.inputs.matrix import as_data

    X = open_view(as_data(data).matrix, "numpy").dense(picked.indices)
    if path.suffix.lower() == ".npz":
        named = {"genes": picked.genes, "samples": data.samples, "y": data.y}
        arrays: dict[str, Any] = {
            k: np.where(pd.isna(a), "", a).astype(str) if a.dtype == object else a
            for k, a in named.items()
            if a is not None
        }
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, X=X, **arrays)
    else:
        front = {"sample": data.samples if data.samples is not None else np.arange(len(X)), "class": data.y}
        first = pd.DataFrame({name: column for name, column in front.items() if column is not None})
        write_table(pd.concat([first, pd.DataFrame(X, columns=picked.genes)], axis=1), path)
    say(f"Wrote {path}.")

"""`gpusel select`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from gpusel.checks import one_of
from gpusel.cli.design import designed
from gpusel.cli.options import (
    AllSamples,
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
from gpusel.cli.output import TABLE_FORMATS, check_targets, deliver, say
from gpusel.cli.products import (
    MATRIX_FORMATS,
    Report,
    report_target,
    write_gene_sets,
    write_matrix,
    write_report,
)
from gpusel.cli.reading import opened, say_classes, training
from gpusel.cli.summary import say_selection
from gpusel.methods.call import Call
from gpusel.methods.registry import check_options, named, own_options, registry, wants_labels


def select(
    source: Input,
    values: Values,
    resources: Resources,
    comparison: Comparison,
    genes: Genes,
    method: Annotated[str | None, option(methods_help(), "--method", "-m", metavar="NAME")] = None,
    k: GeneCount = None,
    direction: Direction = "both",
    omega: Annotated[
        float | None, option("For pca_loading, 0 to 1: higher keeps more genes. Default 0.5.", metavar="W")
    ] = None,
    n_components: Annotated[
        str | None, option("For pca_loading: leading components.", metavar="N|all")
    ] = None,
    all_samples: AllSamples = False,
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
    gpusel select counts.tsv --labels samples.csv --batch-column donor --reference control --max-fdr 0.05 -k all
    gpusel select cells.h5ad --label-column cell_type -m wilcoxon --direction up
    gpusel select cells.h5ad --label-column cell_type -m panel -k 100 --exclude 'MT-*'
    gpusel select data.gct --labels data.cls -o markers.csv --report markers.html
    gpusel select expression.csv --genes-in rows --omega 0.3
    """
    targets = [(output, (*TABLE_FORMATS, ".gmt")), (matrix_out, MATRIX_FORMATS), report_target(report)]
    check_targets(targets, [source.file, source.labels, *genes.files()])
    components = int(n_components) if n_components and n_components.isdecimal() else n_components
    own = own_options({"omega": omega, "n_components": components})
    asked = None if method is None else named(one_of("method", method, registry()))
    if asked is not None:
        check_options(asked, own)
    labelled = wants_labels(asked, own)
    settings = {"k": gene_count(k), "direction": direction, **own, **genes.arguments()}
    settings |= {**values.arguments(), **resources.arguments()}
    with opened(source, resources, labelled, annotations=comparison.columns()) as whole:
        data = training(whole, all_samples) if labelled else replace(whole, y=None)
        if data.y is not None or (labelled and method is not None):
            say_classes(data.y, f"--method {method}")
        elif labelled:
            say("There are no labels, so genes are picked by the structure that they carry.")
        with designed(data, comparison, resources) as (data, design):
            call = Call.of(data, None, method, **design, **settings)
            prepared = call.prepared()
            picked = call.scores(prepared).picked()
        say_selection(picked)
        if matrix_out is not None or report is not None:
            from gpusel.picked import PickedValues

            scored = PickedValues(picked, prepared)
            if matrix_out is not None:
                write_matrix(data if comparison.replicate_column else whole, scored, matrix_out)
            if report is not None:
                write_report(report, source, scored, **design, replicate=comparison.replicate_column)
    if output is not None and output.suffix.lower() == ".gmt":
        write_gene_sets(picked, output)
    else:
        about: dict[str, Any] = {
            "method": picked.method,
            "backend": picked.backend,
            "settings": picked.settings,
        }
        about |= {"significant_genes": picked.n_significant}
        deliver(picked.to_frame(), output, about)

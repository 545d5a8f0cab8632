"""What each report says and shows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpusel import plot
from gpusel.picked import PickedValues
from gpusel.report.page import page, picture, section, settings, table

if TYPE_CHECKING:
    from gpusel.evaluation.result import Evaluation

_HISTOGRAMS = 4


def selection_page(values: PickedValues, source: Mapping[str, Any]) -> str:
    """`source` says where the data came from, and heads the settings."""
    picked, sections = values.picked, []
    summary = f"{len(values.groups.rows):,} samples and {values.matrix.source.shape[1]:,} genes"
    if values.classes is not None:
        summary += f", in {len(values.classes):,} classes"
        heat = picture(plot.heatmap, "Heat map of the picked genes by class", picked, values)
        caption = (
            "Red is high and blue is low for that gene. Genes are grouped by the class that picked them."
        )
        sections.append(section("Picked genes by class", caption, heat))
        first = picked.indices[:_HISTOGRAMS]
        histograms = [
            picture(plot.regions, f"Histogram of {name} by class", picked, values, gene=gene)
            for gene, name in zip(first, values.names(first), strict=True)
        ]
        caption = "How many samples of each class fall in each region of the gene's range."
        sections.append(section("The first picks", caption, *histograms))
    if picked.objective is not None:
        caption = "The objective weighs the structure that is kept against the number of genes."
        sections.append(section("How many genes", caption, picture(plot.objective, "Objective", picked)))
    if picked.importances is not None:
        caption = "How heavily each gene loads on the principal components."
        sections.append(section("Importance", caption, picture(plot.importances, "Importances", picked)))
    sections.append(
        settings({**source, "method": picked.method, "backend": picked.backend, **picked.settings})
    )
    sections.append(section("Genes", "In the order in which they were picked.", table(picked.to_frame())))
    return page(f"{len(picked):,} genes picked by {picked.method}", f"From {summary}.", sections)


def evaluation_page(result: "Evaluation", source: Mapping[str, Any]) -> str:
    (method, k), splits = result.best(), result.settings["splits"]
    summary = f"{len(result.classes):,} classes, tested on {splits:,} split{'s' * (splits > 1)}."
    if len(result.methods) * len(result.k) > 1:
        summary += f" Best: {method} with {k:,} genes. Chosen on these tests, its accuracy is optimistic."
    caption = "Genes are picked anew from each split's training samples. An sd is the spread over the splits."
    curves = picture(plot.accuracy, "Balanced accuracy by method and number of genes", result)
    sections = [section("Accuracy", caption, curves, table(result.to_frame()))]
    confusion = picture(plot.confusion, "Confusion matrix", result)
    sections.append(section("Confusion", "Test samples, summed over the splits.", confusion))
    if len(result.methods) > 1:
        overlap = picture(plot.overlap, "Genes that the methods share", result)
        sections.append(section("Overlap of the methods", "A mean over the splits.", overlap))
    sections.append(settings({**source, "backend": result.backend, **result.settings}))
    caption = f"Each gene that {method} put among its {k:,}, and in how many splits."
    sections.append(section("Genes", caption, table(result.frequency())))
    return page("Accuracy on held-out samples", summary, sections)

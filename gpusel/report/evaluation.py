"""What the report of an evaluation says and shows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpusel import plot
from gpusel.report.page import page, picture, section, settings, table

if TYPE_CHECKING:
    from gpusel.evaluation.result import Evaluation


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

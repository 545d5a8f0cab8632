"""What the report of an evaluation says and shows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpusel import plot
from gpusel.methods.registry import registry
from gpusel.report import words
from gpusel.report.page import facts, page, picture, section, settings, table
from gpusel.report.words import Facts, counted

if TYPE_CHECKING:
    from gpusel.evaluation.result import Evaluation


def evaluation_page(result: "Evaluation", source: Facts) -> str:
    """`source` says where the data came from, and heads the settings."""
    method, k = result.best()
    done = {
        "Values": words.values(result.settings, source),
        "Picking adjusted for": words.adjustment(result.settings, source),
        "Filters": words.filters(result.settings),
        "Test": _protocol(result),
    }
    caption = "Balanced measures weigh the classes equally. An sd is the spread over the splits."
    if result.own_counts is not None:
        caption += " With own counts, each sample is normalised by its total over the picked genes alone."
    curves = picture(plot.error, "Balanced error by method and number of genes", result)
    sections = [
        section("What was done", "", facts(done)),
        section("Error and accuracy", caption, curves, table(result.to_frame())),
        *_by_class(result, f"For {method} with {counted(k, 'gene')}"),
    ]
    if len(result.methods) > 1:
        overlap = picture(plot.overlap, "Genes that the methods share", result)
        sections.append(section("Overlap of the methods", "A mean over the splits.", overlap))
    caption = f"Each gene that {method} put among its {k:,}, and in how many splits."
    sections.append(section("Genes", caption, table(result.frequency())))
    sections.append(settings({**source, "backend": result.backend, **result.settings}))
    return page("Accuracy on held-out samples", _summary(result, method, k), sections)


def _summary(result: "Evaluation", method: str, k: int) -> str:
    measures = result.to_frame().set_index(["method", "k"])
    best = measures.loc[method, k]
    text = (
        f"{len(result.classes):,} classes, tested on {counted(result.settings['splits'], 'split')}. "
        f"With {counted(k, 'gene')}, {method} has an accuracy of {best['accuracy']:.1%}, and a balanced accuracy"
        f" of {best['balanced_accuracy']:.1%}, where guessing gives {1 / len(result.classes):.1%}."
    )
    if (used := best.get("n_genes", k)) < k:
        text += f" Filters or a short list left it only {used:,.4g} of those genes, on average."
    if "roc_auc" in best.dropna():
        text += f" The ROC AUC is {best['roc_auc']:.3f}."
    if "own_counts_accuracy" in best:
        text += (
            f" From those genes' own counts, which are all that a targeted assay has, the accuracy is"
            f" {best['own_counts_accuracy']:.1%}."
        )
    if len(measures) > 1:
        text += (
            f" As the best of {len(measures):,} choices on these same tests, these figures are optimistic."
        )
    return text


def _protocol(result: "Evaluation") -> str:
    classifier, known = result.settings["classifier"], [name in registry() for name in result.methods]
    classifier = "naive Bayes" if classifier == "RegionNB" else classifier
    text = f"The classifier, {classifier}, is fitted to each split's training samples."
    if any(known):
        text += " The genes are picked anew from those samples too."
    if (reference := result.settings["reference"]) is not None:
        text += f" Their reference is {reference}."
    if count := result.settings.get("simplified_splits"):
        text += (
            f" In {counted(count, 'split')} they could not support the whole design, so part was set aside."
        )
    if not all(known):
        text += " A given list is used as it is, so it is flattered if it came from these samples."
    return text


def _by_class(result: "Evaluation", which: str) -> Iterator[str]:
    caption = (
        f"{which}. Recall is the share of a class that was found, and precision the share of its calls that"
        " were right."
    )
    yield section("Each class", caption, table(result.per_class()))
    if len(result.classes) > 2 and len(result.hardest_pairs()):
        pairs = picture(plot.hardest_pairs, "The pairs of classes that are most confused", result)
        yield section("Hardest pairs", f"{which}.", pairs)
    confusion = picture(plot.confusion, "Confusion matrix", result)
    yield section("Confusion", "Test samples, summed over the splits.", confusion)

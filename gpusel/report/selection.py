"""What the report of a selection says and shows."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from gpusel import plot
from gpusel.methods.registry import registry
from gpusel.methods.selection import Selection
from gpusel.picked import PickedValues
from gpusel.plot.significance import comparisons
from gpusel.report import words
from gpusel.report.page import facts, gallery, page, picture, section, settings, table
from gpusel.report.words import Facts, counted
from gpusel.statistics.by_class import Need
from gpusel.statistics.evidence import SIGNIFICANT

_HISTOGRAMS = 4
_VOLCANOES = 12
_LEAST_CELLS = 100
_PANEL_DOTS = 100
"""The dot plot of a panel shows this many genes, as each of them is there for a reason of its own."""


def selection_page(values: PickedValues, source: Facts) -> str:
    """`source` says where the data came from, and heads the settings."""
    picked, n_genes = values.picked, values.matrix.source.shape[1]
    labelled = picked.classes is not None
    of_cells = labelled and _are_cells(values)
    summary = (
        f"From {counted(values.groups.size, 'cell' if of_cells else 'sample')} and {counted(n_genes, 'gene')}"
    )
    summary += "." if values.classes is None else f", in {len(values.classes):,} classes."
    if count := picked.n_significant:
        own = (picked.to_frame()["fdr"] < SIGNIFICANT).sum()
        summary += f" {counted(count, 'gene is', 'genes are')} significant, with an FDR under {SIGNIFICANT}"
        summary += " in some class." if len(comparisons(picked)) > 1 else "."
        summary += f" That includes {'all' if own == len(picked) else f'{own:,}'} of the picks." * bool(own)
        summary += " None of the picks is significant in its class." * bool(len(picked) and not own)
    if not len(picked):
        summary += " No gene passed the filters."

    done = {
        "Values": words.values(picked.settings, source),
        "Adjusted for": words.adjustment(picked.settings, source),
    }
    if labelled:
        done |= {
            "Comparison": words.comparison(picked),
            "P-values": words.test(picked, of_cells),
            "Fold changes": words.fold_change(picked.settings),
            "Filters": words.filters(picked.settings),
        }
    sections = [section("What was done", "", facts(done))]
    if not labelled:
        sections += [*_without_labels(picked), _genes(picked)]
    elif picked.separation is None:
        sections += [*_by_class(values, of_cells), _significance(values), _genes(picked)]
    else:  # A panel is for classifying, so its tests come last.
        sections += [*_panel(picked), *_by_class(values, of_cells), _genes(picked), _significance(values)]
    sections.append(
        settings({**source, "method": picked.method, "backend": picked.backend, **picked.settings})
    )
    title = f"{counted(len(picked), 'gene')} picked by {picked.method}"
    return page(title, summary, sections, words.warning(picked))


def _are_cells(values: PickedValues) -> bool:
    """Whether the samples are single cells: there are many, and all genes or the picks are mostly 0."""
    if values.groups.size < _LEAST_CELLS:
        return False
    detected = values.picked.all_genes()["detected_in_rest"].to_numpy()
    picks = detected[values.picked.indices]
    return bool(detected.mean() < 0.4 or (len(picks) and picks.mean() < 0.6))


def _panel(picked: Selection) -> Iterator[str]:
    if not len(picked):
        return
    caption = (
        "Both pictures come from the samples that the genes were picked on, so they are optimistic, and neither is"
        " a held-out error: gpusel evaluate measures that. The first shows where further genes stop helping. The"
        " second has the pairs of classes that stay closest, by the distance between their means over the panel."
    )
    falling = picture(plot.expected_confusion, "Expected confusion by the number of genes", picked)
    pairs = picture(plot.hardest_pairs, "The pairs of classes that the panel separates least", picked)
    yield section("What the panel separates", caption, falling, pairs)


def _by_class(values: PickedValues, of_cells: bool) -> Iterator[str]:
    """Pictures of the picks' values. Cells get a heat map only if it has batches to show."""
    picked, batched = values.picked, values.design.batches is not None
    if not len(picked):
        return
    if of_cells:
        caption = (
            "A dot's area is the share of the cells in which the gene is detected, and its colour is the mean, as a"
            " share of that gene's highest."
        )
        caption += " A grey band marks the genes picked for each class." * (picked.separation is None)
        count = None if picked.separation is None else _PANEL_DOTS
        dots = picture(plot.dotplot, "Dot plot of the picked genes by class", picked, values, n_genes=count)
        yield section("Picked genes by class", caption, dots)
    if batched or not of_cells:
        caption = "Red is high and blue is low for that gene. Genes are grouped by the class that they mark."
        caption += " The values are shown before any adjustment, under a band that gives the batch." * batched
        heat = picture(plot.heatmap, "Heat map of the picked genes by class", picked, values)
        yield section("Picked genes by class" + " and batch" * batched, caption, heat)
    if Need.REGIONS in registry()[picked.method].need and not of_cells:
        first = picked.indices[:_HISTOGRAMS]
        histograms = [
            picture(plot.regions, f"Histogram of {name} by class", picked, values, gene=gene)
            for gene, name in zip(first, values.names(first), strict=True)
        ]
        caption = "How many samples of each class fall in each region of the gene's range."
        yield section("The first picks", caption, *histograms)


def _significance(values: PickedValues) -> str:
    """A row for each class, and volcano plots of the classes that have the most significant genes."""
    picked, counts = values.picked, values.picked.significant_by_class
    assert picked.classes is not None and values.classes is not None
    tested = [label for label in comparisons(picked) if counts[label] is not None]
    if not tested:
        return ""
    most = sorted(tested, key=lambda label: -(counts[label] or 0))[:_VOLCANOES]
    caption = "Each point is a gene. The picks are larger and darker, and the first of them are named."
    if len(most) < len(tested):
        caption += f" Of {len(tested):,} classes, these {len(most)} have the most significant genes."
    volcanoes = [
        picture(plot.volcano, f"Volcano plot of {label}", picked, label) for label in tested if label in most
    ]
    pieces = [gallery(volcanoes)]
    if len(picked.classes) > 2:
        sizes = dict(zip(values.classes, values.groups.sizes, strict=True))
        picks: Counter[object] = Counter(picked.details["class"])
        rows = [(str(label), sizes[label], picks[label], count) for label, count in counts.items()]
        frame = pd.DataFrame(rows, columns=["class", "samples", "picks", "significant genes"])
        pieces.append(table(frame))
    return section("Size and significance", caption, *pieces)


def _without_labels(picked: Selection) -> Iterator[str]:
    if picked.objective is not None:
        caption = "The objective weighs the structure that is kept against the number of genes."
        yield section("How many genes", caption, picture(plot.objective, "Objective", picked))
    if picked.importances is not None:
        caption = f"Every gene's score by {picked.method}, from the highest down."
        yield section("Importance", caption, picture(plot.importances, "Importances", picked))


def _genes(picked: Selection) -> str:
    if not len(picked):
        return ""
    frame, caption = picked.to_frame(), "In the order in which they were picked."
    if picked.classes is not None:
        caption += " The means are of the values that were scored. Detected is the share that is not 0."
        if picked.settings["reference"] is not None:
            frame = frame.rename(columns=lambda name: name.replace("_in_rest", "_in_reference"))
    if picked.separation is None:
        return section("Genes", caption, table(frame))
    own = (
        "In the order in which they were picked. A score is the share of the expected confusion that the gene"
        " removed. The pairs are those that it helped most, and A > B means that it is higher in A."
    )
    pairs = frame.filter(["rank", "gene", "symbol", "score", "separates"])
    rest = frame.drop(columns=["score", "separates"])
    return section("Genes", own, table(pairs)) + section("Each gene in one class", caption, table(rest))

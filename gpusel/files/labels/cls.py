"""The categorical CLS files of GSEA and GenePattern."""

from gpusel.errors import InputError
from gpusel.files import names
from gpusel.files.source import Bytes
from gpusel.files.tables.layout import lines


def cls_labels(data: Bytes) -> list[str]:
    """The class of each sample.

    The second line names the classes, and the third has a mark for each sample. GSEA gives the first name
    to the mark that appears first. GenePattern takes a number as a position among the names, from 0.
    """
    rows = [line.replace("#", " ", 1).split() for *_, line in lines(data)]
    if len(rows) < 3 or not rows[0] or not rows[0][0].isdigit():
        raise InputError(
            "it is not a categorical CLS file; it needs a line each of counts, classes and labels"
        )
    classes, labels = rows[1], [label for row in rows[2:] for label in row]
    if len(labels) != int(rows[0][0]):
        raise InputError(
            f"it declares {rows[0][0]} samples and has {len(labels)} labels; correct one of them"
        )
    marks = list(dict.fromkeys(labels))
    numbered = all(mark.isdigit() for mark in marks)
    in_order = numbered and marks == sorted(marks, key=int)
    # Marks that are the names stand for themselves, unless both programs would read them otherwise.
    if set(marks) <= set(classes) and not (in_order and len(marks) == len(classes)):
        return labels
    if numbered and not in_order:
        raise InputError(
            f"its labels appear in the order {names.listing(marks)}, which can name the classes in two ways; "
            "write the class names on its third line"
        )
    if len(marks) != len(classes):
        raise InputError(f"it names {len(classes)} classes and uses {len(marks)}; correct its second line")
    named = dict(zip(marks, classes, strict=True))
    return [named[label] for label in labels]

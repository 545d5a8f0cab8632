"""Draws the README's picture from data that ships with gpusel and scanpy: `python benchmarks/picture.py`."""

from io import BytesIO
from pathlib import Path

import scanpy as sc
from matplotlib.figure import Figure
from PIL import Image

import gpusel
from gpusel import plot


def main() -> None:
    figure = Figure((11.5, 3.9), layout="constrained")
    left, right = (part.add_subplot() for part in figure.subfigures(1, 2, width_ratios=(2.1, 1), wspace=0.02))

    cells = gpusel.prepare(sc.datasets.pbmc68k_reduced(), "bulk_labels", use_raw=True)
    panel = gpusel.select(cells, method="panel", k=24, direction="up", exclude=["RP*"])
    plot.dotplot(panel, cells, ax=left)
    left.set_title(f"A panel of {len(panel)} genes for {len(cells.classes)} types of blood cell", fontsize=10)
    left.set_xlabel("")

    tumours = gpusel.select(gpusel.example("srbct"))
    plot.volcano(tumours, "EWS", ax=right)
    right.set_title("Ewing's sarcoma vs three other tumours", fontsize=10)

    buffer = BytesIO()
    figure.savefig(buffer, dpi=150)
    # A palette of 256 colours keeps the file small.
    small = (
        Image.open(buffer)
        .convert("RGB")
        .quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    )
    small.save(Path(__file__).parents[1] / "docs" / "picture.png", optimize=True)


if __name__ == "__main__":
    main()

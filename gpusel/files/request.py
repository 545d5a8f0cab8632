"""What the caller asked for, as the readers see it."""

from dataclasses import dataclass
from typing import Any

from gpusel.files.labels.sheet import Sheet

ASK_ORIENTATION = (
    "cannot tell whether genes are rows or columns; say which with --genes-in rows|columns (genes_in=)"
)


@dataclass(frozen=True)
class Request:
    """The options of `read`, with the labels already loaded."""

    sheet: Sheet | None = None
    label_column: str | None = None
    genes_in: str | None = None
    layer: str | None = None
    use_raw: bool = False
    gene_symbols: str | None = None
    known_genes: Any = None
    backed: bool | None = None
    memory_limit: int | None = None
    annotations: tuple[str, ...] = ()

    def orientation_by_size(self, shape: tuple[int, ...]) -> str:
        """Where the genes are, when only the numbers of labels and of known genes can tell."""
        if self.genes_in:
            return self.genes_in
        rows, columns = shape
        if self.sheet and rows != columns and (fits := self.sheet.sizes & {rows, columns}):
            if len(fits) == 1:
                return "columns" if rows in fits else "rows"
        elif self.known_genes is not None and rows != columns and len(self.known_genes) in shape:
            return "rows" if len(self.known_genes) == rows else "columns"
        elif self.sheet and rows != columns:
            raise ValueError(
                f"it has {rows:,} rows and {columns:,} columns, but {self.sheet.name} has "
                f"{max(self.sheet.sizes):,} lines; give one label a sample"
            )
        raise ValueError(ASK_ORIENTATION)

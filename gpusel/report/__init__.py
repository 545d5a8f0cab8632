"""One self-contained HTML page about a selection or an evaluation. Importing it needs matplotlib."""

from gpusel.report.contents import evaluation_page, selection_page

__all__ = ["evaluation_page", "selection_page"]

"""One self-contained HTML page about a selection or an evaluation. Importing it needs matplotlib."""

from gpusel.report.evaluation import evaluation_page
from gpusel.report.selection import selection_page

__all__ = ["evaluation_page", "selection_page"]

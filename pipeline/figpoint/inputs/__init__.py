"""Images, directories, manifests and articles to the figures that they name."""

from figpoint.figure import Figure, FigureGroup
from figpoint.inputs.discovery import expand_pages, find_figure_groups, find_figures
from figpoint.inputs.errors import InputError

__all__ = ["Figure", "FigureGroup", "InputError", "expand_pages", "find_figure_groups", "find_figures"]

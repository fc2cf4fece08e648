"""Results as files for other programs. Every writer streams."""

from figpoint.exports.formats import DIRECTORY_FORMATS, Format, export, read_results, write_export
from figpoint.filters import Filter

__all__ = ["DIRECTORY_FORMATS", "Filter", "Format", "export", "read_results", "write_export"]

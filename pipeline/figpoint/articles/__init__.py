"""Articles to the figures that they name: JATS with its images, archives and PDFs."""

from figpoint.articles.jats.reader import read_jats
from figpoint.articles.packages import read_article, read_article_groups

__all__ = ["read_article", "read_article_groups", "read_jats"]

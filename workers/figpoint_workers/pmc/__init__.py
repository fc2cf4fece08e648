"""PubMed Central: its bucket of articles, and its search service."""

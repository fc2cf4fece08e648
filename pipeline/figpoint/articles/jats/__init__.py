"""JATS XML: its figures, metadata and licences, and the files that its links refer to."""

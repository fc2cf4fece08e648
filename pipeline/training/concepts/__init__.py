"""The concept table, built from public ontologies and a written supplement."""

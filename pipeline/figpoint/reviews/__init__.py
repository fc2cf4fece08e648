"""Reviews: corrections that people make to results, and their exchange with labelling tools."""

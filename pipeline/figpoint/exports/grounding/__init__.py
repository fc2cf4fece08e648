"""A phrase-grounding data set: for each panel and phrase, the image without its markers and the phrase's mask."""

"""Measures retrieval on labelled outlines: how often the nearest regions share the query's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from figpoint.enrichment.embedding import INPUT_SIZE, crop_context
from figpoint.imaging.arrays import Floats, Pixels
from training.datasets.rows import Row, load_image
from training.embedding.dataset import Target, list_outlined_targets

NEIGHBOUR_COUNT = 5


@dataclass(frozen=True)
class RetrievalSet:
    """Regions that have both a modality and a target type, with the article and the crop of each."""

    targets: list[Target]
    articles: list[str]
    crops: Pixels

    def measure_precision(self, embeddings: Floats, query_count: int | None = None) -> dict[str, float]:
        """Return the fraction of nearest neighbours, from other articles, with the query's modality and target type.

        Args:
            embeddings: A row for each region. Rows are compared by cosine similarity.
            query_count: The first so many regions are the queries; by default, all.
        """
        vectors = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
        similarities, articles = vectors[:query_count] @ vectors.T, np.array(self.articles)
        similarities[articles[:query_count, None] == articles] = -np.inf
        neighbours = np.argsort(-similarities, axis=1)[:, :NEIGHBOUR_COUNT]
        labels = {
            "same_modality": np.array([target.modality for target in self.targets]),
            "same_target_type": np.array([target.target_type for target in self.targets]),
        }
        return {
            name: float((values[neighbours] == values[:query_count, None]).mean()) for name, values in labels.items()
        }


def load_retrieval_set(rows: Sequence[Row], crop_size: int = INPUT_SIZE) -> RetrievalSet:
    """Load the outlined regions of `rows`, in order, as crops of `crop_size` pixels."""
    targets, articles, crops = [], [], []
    for row in rows:
        if row_targets := [target for target in list_outlined_targets(row) if target.modality]:
            pixels = load_image(row)
            targets += row_targets
            articles += [row["article"]] * len(row_targets)
            crops += [crop_context(pixels, target.box, crop_size) for target in row_targets]
    return RetrievalSet(targets, articles, np.stack(crops))

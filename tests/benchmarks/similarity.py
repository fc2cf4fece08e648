"""Compares the region encoder with DINOv2 on the labelled outlines of the dev sets.

    PYTHONPATH=pipeline python tests/benchmarks/similarity.py DATA_DIRECTORY

Every region is a query against the regions of the other articles. It needs the training requirements.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from figpoint.enrichment.embedding import MODEL_NAME
from figpoint.models import run_model
from training.core.backbone import IMAGENET_MEAN
from training.core.pretrained import locate_pretrained
from training.embedding.retrieval import load_retrieval_set

REFERENCE_ID, REFERENCE_INPUT_SIZE = "facebook/dinov2-small", 224
IMAGENET_STDS = (58.4, 57.1, 57.4)


@torch.no_grad()
def compute_reference_embeddings(crops):
    model = AutoModel.from_pretrained(locate_pretrained(REFERENCE_ID), dtype=torch.float32)
    images = ((torch.from_numpy(crops) - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_STDS)).permute(0, 3, 1, 2)
    return np.concatenate([model(batch).pooler_output.numpy() for batch in images.split(8)])


def main(data_directory):
    rows = [
        row | {"image": data_directory / name / row["image"]}
        for name in ("arrows", "plates", "figures")
        for row in map(json.loads, (data_directory / name / "dev.jsonl").read_bytes().splitlines())
    ]
    regions = load_retrieval_set(rows)
    print(f"{len(regions.targets)} regions")
    print(MODEL_NAME, regions.measure_precision(run_model(MODEL_NAME, images=regions.crops)[0]), flush=True)
    reference_crops = load_retrieval_set(rows, REFERENCE_INPUT_SIZE).crops
    print(REFERENCE_ID, regions.measure_precision(compute_reference_embeddings(reference_crops)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from figpoint.enrichment.embedding import EMBEDDING_SIZE, embed_boxes
from tests.support.compound import SAMPLE_IMAGES, load_sample_image

BOX = (170, 120, 230, 170)


def load_images():
    return [np.array(load_sample_image(index).resize((400, 300))) for index in range(len(SAMPLE_IMAGES))]


@settings(max_examples=20)
@given(st.integers(0, 399), st.integers(0, 299), st.integers(1, 900), st.integers(1, 900))
def test_any_box_on_the_image_has_a_unit_embedding(x, y, width, height):
    embeddings = embed_boxes(np.asarray(load_sample_image(1)), [(x, y, x + width, y + height)])
    assert (embeddings.shape, embeddings.dtype) == ((1, EMBEDDING_SIZE), np.float32)
    assert np.linalg.norm(embeddings) == pytest.approx(1, abs=1e-5)


def test_an_embedding_does_not_depend_on_the_other_boxes():
    pixels = load_images()[1]
    boxes = [(x, 100, x + 40, 150) for x in range(0, 360, 18)]
    assert embed_boxes(pixels, boxes)[-1] == pytest.approx(embed_boxes(pixels, boxes[-1:])[0], abs=1e-4)
    assert embed_boxes(pixels, []).shape == (0, EMBEDDING_SIZE)


@pytest.mark.parametrize("box", [(400, 0, 500, 50), (50, 50, 50, 90), (90, 90, 10, 10)])
def test_a_box_without_pixels_is_rejected(box):
    with pytest.raises(ValueError, match="contains no pixel of the 400 × 300 image"):
        embed_boxes(load_images()[0], [box])


@pytest.mark.parametrize("colour", [(255, 255, 255), (255, 0, 0)])
def test_a_region_with_an_arrow_is_nearest_to_itself_without_it(colour):
    images = load_images()
    plain = np.vstack([embed_boxes(pixels, [BOX]) for pixels in images])
    marked = np.vstack(
        [
            embed_boxes(cv2.arrowedLine(pixels, (125, 80), (170, 122), colour, 4, tipLength=0.3), [BOX])
            for pixels in images
        ]
    )
    similarities = marked @ np.vstack([plain, marked]).T
    np.fill_diagonal(similarities[:, len(images) :], -1)
    assert similarities.argmax(axis=1).tolist() == list(range(len(images)))

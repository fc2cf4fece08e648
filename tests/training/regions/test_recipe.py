import json

import cv2
import numpy as np
import pytest
from skimage import data

torch = pytest.importorskip("torch")

from figpoint.imaging import geometry  # noqa: E402
from figpoint.methods.default.regions import log_polar  # noqa: E402
from figpoint.models import SHIPPED_DIRECTORY, run_model  # noqa: E402
from tests.support.service import EXAMPLES  # noqa: E402
from training.__main__ import main  # noqa: E402
from training.core.options import TrainingOptions  # noqa: E402
from training.core.warm_start import load_quantised_weights  # noqa: E402
from training.regions import recipe  # noqa: E402
from training.regions.batches import Batch  # noqa: E402
from training.regions.network import Outliner  # noqa: E402
from training.regions.sources import is_calibration_row  # noqa: E402
from training.regions.targets import Group  # noqa: E402

COIN_CENTRE, COIN_RADIUS = (347, 186), 31
TRAINING_ARTICLE, HELD_OUT_ARTICLE = (
    next(article for article in map(str, range(99)) if is_calibration_row({"article": article}) == is_held_out)
    for is_held_out in (False, True)
)


def build_circle(centre, radius):
    return cv2.ellipse2Poly(centre, (radius, radius), 0, 0, 345, 15).tolist()


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Labelled sets whose images are scikit-image's coins, and a held-out figure with a real arrow."""
    root = tmp_path_factory.mktemp("data")
    cv2.imwrite(str(root / "coins.png"), data.coins())
    cv2.imwrite(
        str(root / "mask.png"), cv2.circle(np.zeros_like(data.coins()), COIN_CENTRE, COIN_RADIUS, 1, cv2.FILLED)
    )
    coins = {"id": "coins", "image": "../coins.png", "article": TRAINING_ARTICLE}
    arrow = {"direction": [1, 0], "phrase": "coin", "target_type": "lesion", "phrase_type": "cell"}
    arrows = [
        arrow | {"tip": [312, 186], "outline": build_circle(COIN_CENTRE, COIN_RADIUS)},
        arrow | {"tip": [240, 130]},
        arrow | {"tip": [250, 250], "phrase": "table"},
    ]
    golden_lines = (EXAMPLES.parent / "tests/golden/default.jsonl").read_text().splitlines()
    golden = next(result for result in map(json.loads, golden_lines) if "cell" in result["id"])
    cell_arrow = {name: golden["arrows"][0][name] for name in ("tip", "direction")}
    cell = {name: golden[name] for name in ("id", "width", "height", "caption")} | {
        "image": str(EXAMPLES / "cell.jpg"),
        "article": HELD_OUT_ARTICLE,
        "arrows": [arrow | cell_arrow | {"outline": golden["regions"][0]["polygon"]}],
    }
    sets = {
        "arrows": [coins | {"arrows": arrows}],
        "plates": [cell],
        "figures": [],
        "outlines": [coins | {"targets": [{"outline": build_circle((45, 55), 22), "target_type": "device"}]}],
        "clean": [coins],
        "backgrounds": [],
        "masks": [coins | {"mask": "../mask.png", "dataset": "coins", "case": "a", "target_type": "lesion"}],
    }
    for name, rows in sets.items():
        (root / name).mkdir()
        (root / name / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return root


@pytest.fixture(scope="module")
def datasets(data_directory):
    return recipe.load_datasets(TrainingOptions(data_directory=data_directory, run_directory=data_directory))


def test_held_out_articles_are_not_trained_on(datasets):
    assert [dataset.arrows[dataset.select_group(Group.REAL_ARROW), 0, 0].tolist() == [312] for dataset in datasets] == [
        True,
        False,
    ]


def test_training_renders_the_inputs_that_inference_does(datasets):
    batch = Batch(datasets[0], datasets[0].select_group(Group.REAL_ARROW), augment=False)
    colours, related_arrows, conditions = Outliner().render_inputs(batch)
    points = cv2.transform(log_polar.UPRIGHT_POINTS, geometry.build_upright_transform((312, 186), (1, 0), 384, (0, 0)))
    expected_colours = log_polar.sample_log_polar(log_polar.build_pyramid(data.coins()), points, 384)
    assert np.abs(colours[0, 0].numpy() - expected_colours).mean() < 1
    expected_planes = log_polar.draw_related_arrows([np.array([(-72 / 384, -56 / 384), (1, 0)])])
    np.testing.assert_allclose(related_arrows[0], expected_planes, atol=1e-4)
    assert conditions.nonzero().tolist() == [[0, 7]]


@pytest.mark.parametrize("group", [Group.OUTLINE, Group.MASK, Group.SYNTHETIC])
def test_synthetic_arrows_point_at_their_targets(datasets, group):
    torch.manual_seed(0)
    batch = recipe.build_sampler(datasets[0], {group: 1}, 64)()
    masks = Outliner().render_masks(batch)
    assert (masks[:, 0, :, 26:38].amax((1, 2)) > 0.4).float().mean() > 0.9


def test_a_warm_start_reproduces_the_shipped_outliner(datasets):
    torch.manual_seed(0)
    outliner, batch = (
        Outliner(),
        recipe.build_sampler(datasets[0], {Group.MASK: 1}, 8)(),
    )
    colours, related_arrows, conditions = (tensor.contiguous() for tensor in outliner.render_inputs(batch))
    load_quantised_weights(
        outliner, SHIPPED_DIRECTORY / "default/outliner.onnx", lambda: outliner(colours, related_arrows, conditions)
    )
    expected, _ = run_model(
        "default/outliner",
        colours=colours.numpy(),
        related_arrows=related_arrows.numpy(),
        conditions=conditions.numpy(),
    )
    actual = outliner(colours, related_arrows, conditions)[0].detach().numpy()
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.98


def test_the_command_writes_a_model_and_its_calibration_to_the_run_directory_only(data_directory, tmp_path):
    shipped_bytes = (SHIPPED_DIRECTORY / "default/outliner.onnx").read_bytes()
    main(["regions", "--data", str(data_directory), "--run-directory", str(tmp_path), "--scale", "0.0003"])
    assert sorted(path.name for path in tmp_path.glob("models/default/*")) == ["outliner.json", "outliner.onnx"]
    assert (SHIPPED_DIRECTORY / "default/outliner.onnx").read_bytes() == shipped_bytes

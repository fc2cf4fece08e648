import numpy as np
import onnxruntime
import pytest

torch = pytest.importorskip("torch")

from training.core import quantisation  # noqa: E402
from training.core.layers import build_conv  # noqa: E402


def generate_images(seed, height=32, width=48):
    return np.random.default_rng(seed).integers(0, 256, (2, height, width, 3), np.uint8)


def centre_images(stack, centre):
    return torch.from_numpy(stack).permute(0, 3, 1, 2).float() - centre


@pytest.mark.parametrize(("kernel", "stride", "centre"), [(4, 2, 128), (6, 4, 255), (3, 1, 0)])
def test_the_file_reads_bytes_of_any_size_and_agrees_with_torch_up_to_the_borders(tmp_path, kernel, stride, centre):
    torch.manual_seed(0)
    model = torch.nn.Sequential(build_conv(3, 16, kernel=kernel, stride=stride), torch.nn.Conv2d(16, 4, 1))
    samples = [{"images": centre_images(generate_images(seed), centre)} for seed in range(4)]
    file = tmp_path / "model.onnx"
    quantisation.export_quantised(model, file, samples, ["out"], free_axes=(0, 2, 3), centres={"images": centre})
    test_images = generate_images(9, 16, 24)
    (actual,) = onnxruntime.InferenceSession(file).run(None, {"images": test_images})
    expected = model(centre_images(test_images, centre)).detach().numpy()
    assert np.quantile(np.abs(actual - expected), 0.99) < 0.1 * expected.std()


def test_a_model_that_quantisation_breaks_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(quantisation, "MAX_RELATIVE_ERROR", 1e-6)
    with pytest.raises(ValueError, match="more than the tolerance"):
        quantisation.export_quantised(
            build_conv(3, 16), tmp_path / "model.onnx", [{"x": centre_images(generate_images(0), 0)}], ["out"]
        )
    assert not list(tmp_path.iterdir())

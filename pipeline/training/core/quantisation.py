"""Static 8-bit quantisation, which makes a network under a third of the size and over twice as fast."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime import InferenceSession, quantization
from torch import Tensor, nn

from figpoint.files import write_atomically
from figpoint.imaging.arrays import Floats
from training.core.export import export_onnx
from training.core.stem import convert_input_to_bytes

CALIBRATION_BATCH_COUNT = 16
MAX_RELATIVE_ERROR = 0.5  # of an output's standard deviation; more indicates a broken conversion, not rounding


def spawn_calibration_generators() -> list[np.random.Generator]:
    """Return a seeded generator for each of the batches that set the activation ranges."""
    return np.random.default_rng(0).spawn(CALIBRATION_BATCH_COUNT)


def export_quantised(
    model: nn.Module,
    path: Path,
    samples: Sequence[Mapping[str, Tensor]],
    outputs: Sequence[str],
    *,
    free_axes: Sequence[int] = (0,),
    float_layers: tuple[str, ...] = (),
    centres: Mapping[str, int] = {},
) -> None:
    """Write `model` to `path` with 8-bit activations and 7-bit weights.

    Args:
        model: The network, which is moved to the CPU.
        path: The ONNX file.
        samples: Batches of inputs by name, which set the activation ranges.
        outputs: The output names, in order.
        free_axes: The axes of each input that may vary in size.
        float_layers: Prefixes of the node names that stay in floating point.
        centres: For each input that is (batch, 3, height, width) pixel values minus a constant, that constant. The
            file takes such an input as (batch, height, width, 3) uint8.

    Raises:
        ValueError: An output differs too much from the floating-point network's.
    """
    feeds = [{name: value.cpu().numpy() for name, value in sample.items()} for sample in samples]
    with TemporaryDirectory() as directory:
        float_path, integer_path = Path(directory, "float.onnx"), Path(directory, "integer.onnx")
        export_onnx(model, float_path, samples[0], outputs, free_axes=free_axes)
        expected_outputs = InferenceSession(float_path).run(None, feeds[0])
        _quantise_file(float_path, integer_path, feeds, float_layers)
        network = onnx.load(integer_path)
    for name, centre in centres.items():
        convert_input_to_bytes(network.graph, name, centre)
        feeds[0][name] = np.ascontiguousarray((feeds[0][name] + centre).clip(0, 255).transpose(0, 2, 3, 1), np.uint8)
    serialized = network.SerializeToString()
    actual_outputs = InferenceSession(serialized).run(None, feeds[0])
    for name, actual, expected in zip(outputs, actual_outputs, expected_outputs, strict=True):
        if np.abs(actual - expected).mean() > MAX_RELATIVE_ERROR * expected.std():
            raise ValueError(f"Quantisation changes the output {name!r} of {path.name} by more than the tolerance.")
    with write_atomically(path) as file:
        file.write(serialized)


def _quantise_file(source: Path, target: Path, feeds: list[dict[str, Floats]], float_layers: tuple[str, ...]) -> None:
    feed_iterator = iter(feeds)
    quantization.quantize_static(
        source,
        target,
        SimpleNamespace(get_next=lambda: next(feed_iterator, None)),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,  # 7-bit weights: with 8, sums overflow on processors that lack VNNI
        nodes_to_exclude=[node.name for node in onnx.load(source).graph.node if node.name.startswith(float_layers)],
        extra_options={"CalibMovingAverage": True},
    )

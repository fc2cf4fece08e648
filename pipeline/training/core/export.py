"""Export of a torch model to ONNX, verified against torch."""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from figpoint.files import write_atomically


def export_onnx(
    model: nn.Module,
    path: Path,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    *,
    free_axes: Sequence[int] = (0,),
) -> None:
    """Write `model` to `path` if ONNX Runtime agrees with torch on `inputs`.

    Args:
        model: The network, which is moved to the CPU and set to evaluation mode.
        path: The ONNX file.
        inputs: An example of each input by name, in the order of the model's parameters.
        outputs: The output names, in order.
        free_axes: The axes of each input that may vary in size.
    """
    model.cpu().eval()
    inputs = {name: value.cpu() for name, value in inputs.items()}
    serialized = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            tuple(inputs.values()),
            serialized,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={
                name: {axis: f"axis{axis}" for axis in free_axes if axis < value.ndim} for name, value in inputs.items()
            },
            dynamo=False,
        )
    with torch.no_grad():
        expected = model(*inputs.values())
    session = onnxruntime.InferenceSession(serialized.getvalue())
    actual = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    for array, tensor in zip(actual, [expected] if isinstance(expected, Tensor) else expected, strict=True):
        np.testing.assert_allclose(array, tensor.numpy(), rtol=1e-3, atol=2e-3)
    with write_atomically(path) as file:
        file.write(serialized.getvalue())

"""Initialisation of a torch network from its exported, quantised ONNX file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import onnx
import torch
from onnx.numpy_helper import to_array
from torch import Tensor, nn

KERNEL_NORM = 1.5  # of each filter before a batch normalisation, where the scale is free; it suits Muon's step size


def _read_convolutions(graph: onnx.GraphProto, tensors: dict[str, Tensor]) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Yield the torch module name, float kernel and bias of each quantised convolution in `graph`."""
    for node in graph.node:
        if node.op_type == "QLinearConv":
            scopes = node.name.split("/")[1:-1]  # "/up4/up4.0/first/Conv_quant" is the module up4.0.first
            input_scale, kernel, kernel_scales, bias = (tensors[node.input[index]] for index in (1, 3, 4, 8))
            name = ".".join(scope.rpartition(".")[2] for scope in scopes)
            yield name, kernel * kernel_scales[:, None, None, None], bias * kernel_scales * input_scale


def _unfuse_normalisation(conv: nn.Conv2d, bias: Tensor, norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> Tensor:
    """Set `norm` so that, after a rescaled `conv`, it gives the fused convolution's output: `inputs` plus `bias`."""
    axes, factors = (0, 2, 3), KERNEL_NORM / conv.weight.flatten(1).norm(dim=1).clamp_min(1e-3)
    rescaled: Tensor = inputs[0] * factors[:, None, None]
    conv.weight.mul_(factors[:, None, None, None])
    norm.load_state_dict(
        {
            "weight": inputs[0].std(axes),
            "bias": inputs[0].mean(axes) + bias.to(factors.device),
            "running_mean": rescaled.mean(axes),
            "running_var": rescaled.var(axes),
        },
        strict=False,
    )
    return rescaled


@torch.no_grad()
def load_quantised_weights(model: nn.Module, path: Path, run_model: Callable[[], object]) -> None:
    """Load the ONNX file at `path`, which `export_quantised` wrote from a network like `model`, into `model`.

    Args:
        model: A network whose quantised convolutions all come from `build_conv`.
        path: The ONNX file. Its floating-point parameters are loaded by name.
        run_model: Runs `model` once on a typical batch, which sets the batch normalisation statistics.
    """
    graph = onnx.load(path).graph
    tensors = {tensor.name: torch.tensor(to_array(tensor)) for tensor in graph.initializer}
    model.eval().load_state_dict(tensors, strict=False)
    with ExitStack() as hooks:
        for name, kernel, bias in _read_convolutions(graph, tensors):
            conv, norm = list(model.get_submodule(name.rpartition(".")[0]).children())[:2]
            assert isinstance(conv, nn.Conv2d)
            conv.weight.copy_(kernel)
            hooks.enter_context(norm.register_forward_pre_hook(partial(_unfuse_normalisation, conv, bias)))
        run_model()

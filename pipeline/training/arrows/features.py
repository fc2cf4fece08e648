"""The arrow proposer's intermediate features, which the marker proposer reads as 8-bit channels-last arrays."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from training.core.stem import CHANNELS_FIRST, CHANNELS_LAST

# For each feature map: the quantised tensor in the proposer's graph, its stride and its channel count.
FEATURE_MAPS = {
    "fine_features": ("/fine/fine.1/fine.1.0/Conv_output_0_quantized", 4, 32),
    "coarse_features": ("/fine/fine.3/Add_output_0_quantized", 8, 48),
}


def add_feature_outputs(path: Path) -> None:
    """Add `FEATURE_MAPS` to the outputs of the quantised arrow proposer at `path`."""
    network = onnx.load(path)
    for name, (tensor_name, _, _) in FEATURE_MAPS.items():
        network.graph.node.append(helper.make_node("Transpose", [tensor_name], [name], perm=CHANNELS_LAST))
        network.graph.output.append(_describe_feature_map(name))
    onnx.save(network, path)


def convert_feature_inputs(path: Path) -> None:
    """Make the quantised network at `path` take `FEATURE_MAPS` as the proposer returns them, instead of as floats.

    Each must be the input of one convolution.
    """
    network = onnx.load(path)
    initializers = {tensor.name: tensor for tensor in network.graph.initializer}
    for graph_input in network.graph.input:
        (quantiser,) = (node for node in network.graph.node if graph_input.name in node.input)
        (convolution,) = (node for node in network.graph.node if quantiser.output[0] in node.input)
        scale, biases = initializers[convolution.input[1]], initializers[convolution.input[8]]
        rescaled_biases = np.rint(numpy_helper.to_array(biases) * numpy_helper.to_array(scale)).astype(np.int32)
        biases.CopyFrom(numpy_helper.from_array(rescaled_biases, biases.name))
        scale.CopyFrom(numpy_helper.from_array(np.array(1, np.float32), scale.name))
        quantiser.CopyFrom(helper.make_node("Transpose", [graph_input.name], quantiser.output, perm=CHANNELS_FIRST))
        graph_input.CopyFrom(_describe_feature_map(graph_input.name))
    onnx.save(network, path)


def _describe_feature_map(name: str) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["count", f"{name}_rows", f"{name}_columns", FEATURE_MAPS[name][2]]
    return helper.make_tensor_value_info(name, TensorProto.UINT8, shape)

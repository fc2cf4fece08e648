"""A rewrite of a quantised network's first convolution, so that it reads uint8 RGB images without a conversion.

ONNX Runtime's fast 8-bit convolution needs a multiple of four channels, and pays for each output position. So a row
of RGB pixels is read as blocks of four pixels, 12 channels each, and every position gives all of its block's outputs.
"""

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from figpoint.imaging.arrays import Floats

BLOCK_WIDTH = 4  # pixels; an image's width must be a multiple of this
CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def convert_input_to_bytes(graph: GraphProto, name: str, centre: int) -> None:
    """Change the input `name` from floats (n, 3, height, width), less `centre`, to bytes (n, height, width, 3)."""
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    (quantizer,) = (node for node in graph.node if name in node.input)
    (conv,) = (node for node in graph.node if quantizer.output[0] in node.input)
    _, scale, zero, weights, weight_scales, weight_zeros, _, _, biases = (
        initializers.get(input_name) for input_name in conv.input
    )
    assert scale and zero and weights and weight_scales and weight_zeros and biases
    (row_stride, stride), (padding, *_) = (helper.get_node_attr_value(conv, key) for key in ("strides", "pads"))
    kernel = numpy_helper.to_array(weights)
    copy_count = BLOCK_WIDTH // stride
    rescaled = np.rint(numpy_helper.to_array(biases) * numpy_helper.to_array(scale)).astype(np.int32)
    for tensor, values in (
        (scale, np.array(1, np.float32)),
        (zero, np.array(centre, np.uint8)),
        (weights, _fold_kernel(kernel, stride, padding)),
        (weight_scales, np.tile(numpy_helper.to_array(weight_scales), copy_count)),
        (weight_zeros, np.tile(numpy_helper.to_array(weight_zeros), copy_count)),
        (biases, np.tile(rescaled, copy_count)),
    ):
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    nodes = [
        *_build_regrouping_nodes(graph, name, 3 * BLOCK_WIDTH, "blocks"),
        helper.make_node(
            "QLinearConv", ["blocks", *conv.input[1:]], ["folded"], strides=(row_stride, 1), pads=(padding, 1) * 2
        ),
        helper.make_node("Transpose", ["folded"], ["folded/last"], perm=CHANNELS_LAST),
        *_build_regrouping_nodes(graph, "folded/last", len(kernel), conv.output[0]),
        *(node for node in graph.node if node not in (quantizer, conv)),
    ]
    graph.ClearField("node")
    graph.node.extend(nodes)
    (entry,) = (value for value in graph.input if value.name == name)
    entry.CopyFrom(helper.make_tensor_value_info(name, TensorProto.UINT8, ["count", "height", "width", 3]))


def _fold_kernel(kernel: Floats, stride: int, padding: int) -> Floats:
    """Return a (filters, 3, rows, columns) kernel as one over three blocks, with its filters once for each output."""
    filters, _, rows, columns = kernel.shape
    folded = np.zeros((BLOCK_WIDTH // stride, filters, rows, 3 * BLOCK_WIDTH, 3), kernel.dtype)
    for output, left in zip(folded, range(BLOCK_WIDTH - padding, 2 * BLOCK_WIDTH, stride), strict=False):
        output[:, :, left : left + columns] = kernel.transpose(CHANNELS_LAST)
    return folded.reshape(-1, rows, 3, 3 * BLOCK_WIDTH).transpose(CHANNELS_FIRST)


def _build_regrouping_nodes(graph: GraphProto, source: str, channels: int, target: str) -> list[NodeProto]:
    """Return nodes that read each channels-last row of `source` as `channels` at a time. They copy no data."""
    graph.initializer.append(numpy_helper.from_array(np.array([0, 0, -1, channels]), f"{target}/shape"))
    return [
        helper.make_node("Reshape", [source, f"{target}/shape"], [f"{target}/rows"]),
        helper.make_node("Transpose", [f"{target}/rows"], [target], perm=CHANNELS_FIRST),
    ]

"""The training loop, optimisers, layers, ONNX export and quantisation."""

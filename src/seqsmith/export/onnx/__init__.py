"""ONNX graphs, made by tracing the PyTorch modules."""

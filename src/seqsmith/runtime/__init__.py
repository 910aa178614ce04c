"""Running an exported model on ONNX Runtime. Nothing here imports torch."""

"""Writing trained networks for ONNX Runtime and CTranslate2."""

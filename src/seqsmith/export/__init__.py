"""Models for deployment: writing them for ONNX Runtime and CTranslate2, and running the former."""

"""Networks as ONNX graphs. Each module's computation is restated here, and tested against the module.

Tracing would save that, but packed batches are laid out by NumPy, `torch.export` takes many seconds for each
graph, and neither gives caches that are written in place or weights quantised by row.
"""

"""Kernels for training on NVIDIA GPUs. Each has a twin in plain PyTorch."""

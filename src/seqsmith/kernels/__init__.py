"""Packed batches, and fast tensor operations. Each operation has a test against plain PyTorch."""

"""Hand-written kernels. Each has a test against plain PyTorch."""

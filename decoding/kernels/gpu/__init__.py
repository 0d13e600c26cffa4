"""The hot operations on a GPU: in plain PyTorch, and as Triton kernels checked against that."""

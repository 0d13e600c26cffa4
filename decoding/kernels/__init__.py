"""The hot operations. Each has a fast form for CPUs and a plain PyTorch form for any device."""

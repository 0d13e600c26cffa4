"""This machine's GPUs. Only asking about them imports torch."""

import gc
import sys


def best_device() -> str:
    from decoding.hardware import auto_device

    return auto_device()


def gpu_count() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def free_gpu_memory() -> None:
    """PyTorch keeps what it has freed, where no other process can use it."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()

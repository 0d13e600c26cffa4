"""Compile the Triton kernels for three generations of GPUs, which needs none of them.

Each is specialized by Triton's own launcher, on the arguments that it really gets. Prints what each
binary needs, and fails if that is more shared memory than the smallest of those GPUs has.
"""

import re
import subprocess
import sys
import tempfile
from itertools import cycle, product
from pathlib import Path
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from decoding.kernels.gpu import fused
from tests.decoding.kernels.triton_calls import calls

CAPABILITIES, DTYPES = (75, 80, 90), (torch.float16, torch.bfloat16, torch.float32)
# Heads, key heads, width, window and cap: T5, Llama 3.2 3B, Phi 3 and Gemma 2.
SHAPES = [(8, 8, 64, 9), (24, 8, 128), (32, 32, 96), (8, 4, 256, 9, 50.0)]


def compiled(name, capability, dtype, shape):
    driver = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(driver)
    fused.block_attention.multiplies_halves = lambda _: capability >= 80
    binaries = []

    def launcher(kernel, grid):
        return lambda *args, **options: binaries.append(kernel.warmup(*args, grid=grid, **options))

    triton.JITFunction.__getitem__ = launcher
    getattr(fused, name)(*calls(dtype, "cpu", *shape)[name])
    return binaries[0]


def resources(binary):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "cubin")).write_bytes(binary.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path])
    return [int(number) for number in re.search(rb"REG:(\d+) STACK:(\d+)", usage).groups()]


def main():
    cases = product(fused.__all__, CAPABILITIES, DTYPES, SHAPES)
    if "--quick" in sys.argv:  # `attend` for each GPU, and the others for one
        names = ["attend", "attend", *fused.__all__]
        cases = zip(names, cycle(CAPABILITIES), cycle(DTYPES), cycle(SHAPES[::3]))
    print("kernel, GPU, type, width, registers, bytes spilled, bytes shared")
    for name, capability, dtype, shape in cases:
        binary = compiled(name, capability, dtype, shape)
        needs = *resources(binary), binary.metadata.shared
        print(name, f"sm_{capability}", dtype, shape[2], *needs, sep=", ", flush=True)
        assert binary.metadata.shared <= 2**16
        assert "tf32" not in binary.asm["ptx"]


if __name__ == "__main__":
    main()

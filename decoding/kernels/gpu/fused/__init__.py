"""Triton kernels, each equal to its namesake in `plain`. Importing them needs Triton.

A model's sizes are constants of a kernel. Sizes that change from step to step are not specialized
on, so that no step waits for the compiler. Offsets that grow with the rows are 64 bits wide. Loops
of a varying length use `while`, since Triton 3.6 cannot interpret such a `range` with NumPy 2.4.
"""

from decoding.kernels.gpu.fused.attention import attend
from decoding.kernels.gpu.fused.block_attention import attend_to_block, attend_within
from decoding.kernels.gpu.fused.rows import normalize, rotate
from decoding.kernels.gpu.fused.top_tokens import best_tokens

__all__ = ["attend", "attend_to_block", "attend_within", "best_tokens", "normalize", "rotate"]

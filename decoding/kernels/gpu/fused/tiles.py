"""What the kernels have in common."""

import triton
import triton.language as tl

# Stands in for a maximum of minus infinity, which cannot be subtracted from itself.
LOWEST = tl.constexpr(-3e38)


def power_of_two(size: int) -> int:
    """The side of the smallest tile that holds `size`."""
    return 1 << (size - 1).bit_length()


@triton.jit
def logits(products: tl.tensor, scale: tl.tensor, CAP: tl.constexpr) -> tl.tensor:
    """As `Heads.logits`."""
    scaled = products * scale
    if CAP > 0:
        scaled = CAP * (2 * tl.sigmoid(scaled * (2 / CAP)) - 1)
    return scaled

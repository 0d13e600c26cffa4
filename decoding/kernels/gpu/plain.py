"""Each operation in plain PyTorch: what the Triton kernels must equal, and what stands in for them.

Inputs may be 16 bits wide, and the arithmetic is float32. What would take much memory is done a
few rows at a time.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from decoding.kernels.cpu.attention import Attended, Heads, Reach
from decoding.kernels.cpu.block_attention import Spans
from decoding.kernels.cpu.norm import Norm
from decoding.kernels.cpu.source_attention import attend_within as attend_within
from decoding.kernels.gpu.turns import scratch_bytes

# The best k tokens lie in the k groups with the highest maxima, so only those are searched.
_GROUP = 64

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": partial(functional.silu, inplace=True),
}


def normalize(hidden: Tensor, norm: Norm) -> Tensor:
    wide, shape = hidden.float(), list(norm.weight.shape)
    if norm.centered:
        wide = functional.layer_norm(wide, shape, norm.weight, norm.bias, norm.epsilon)
    else:
        wide = functional.rms_norm(wide, shape, norm.weight, norm.epsilon)
    return wide.to(norm.dtype)


def rotate(projected: Tensor, heads: int, turns: Tensor) -> Tensor:
    turned = projected[:, : heads * 2 * turns.shape[2]]
    low, high = turned.unflatten(1, (heads, 2, -1)).unbind(dim=2)  # [rows, heads, width / 2]
    cos, sin = turns[:, :, None].unbind(dim=1)
    new_low = (low * cos).addcmul_(high, sin, value=-1)
    high.copy_((high * cos).addcmul_(low, sin))
    low.copy_(new_low)
    return projected


def put_rows(table: Tensor, rows: Tensor, values: Tensor) -> Tensor:
    return table.index_copy_(0, rows, values)


def attend(queries: Tensor, cache: Tensor, reach: Reach, bias: Tensor, heads: Heads) -> Attended:
    (key_heads, width), longest = cache.shape[2:], reach.entries.shape[1]
    span = min(heads.window or longest, longest)
    distances = torch.arange(span, device=queries.device)  # the newest entry comes first
    by_distance = bias[distances.clamp(max=len(bias) - 1)].T.unflatten(0, (key_heads, -1))

    def piece(own: Tensor, entries: Tensor, lengths: Tensor) -> Attended:
        positions = lengths[:, None] - 1 - distances  # [rows, span]
        seen = entries.gather(1, positions.clamp(min=0))

        def gathered(side: int) -> Tensor:
            """[rows, key heads, span, width]"""
            copies = cache[:, side].index_select(0, seen.flatten()).unflatten(0, seen.shape)
            return copies.transpose(1, 2).to(torch.float32, memory_format=torch.contiguous_format)

        grouped = own[:, : heads.count * width].float().unflatten(1, (key_heads, -1, width))
        scores = heads.logits(grouped @ gathered(0).mT).add_(by_distance)
        scores.masked_fill_(positions[:, None, None] < 0, -torch.inf)
        mixed = scores.softmax(dim=3) @ gathered(1)
        return Attended(mixed.flatten(1).to(own.dtype), scores.logsumexp(dim=3).flatten(1))

    per_row = span * (8 * key_heads * width + 12 * heads.count + 24) + 12 * heads.count * width
    pieces = [piece(*parts) for parts in _pieces(per_row, queries, *reach)]
    return Attended(*map(torch.cat, zip(*pieces, strict=True))) if pieces[1:] else pieces[0]


def attend_to_block(queries: Tensor, block: Tensor, spans: Spans, heads: Heads) -> Attended:
    _, key_heads, tokens, width = block.shape
    rows, device = len(queries), queries.device
    grouped = queries[:, : heads.count * width].float().unflatten(1, (key_heads, -1, width))
    mixed = torch.empty(grouped.shape, device=device)  # [rows, key heads, group, width]
    log_sums = torch.empty(grouped.shape[:3], device=device)
    block, size = block.float(), _rows_that_fit(20 * heads.count * (tokens + width))
    for start in range(0, rows, size):
        run = slice(start, start + size)
        end = int(spans.bounds[run, 1].max())
        first = min(int(spans.bounds[run, 0].min()), end - 1)
        keys, values = block[:, :, first:end]
        firsts, ends = spans.on_device[run].T[:, :, None, None]
        columns = torch.arange(first, end, device=device)
        unseen = (columns < firsts) | (columns >= ends)
        own = grouped[run].transpose(0, 1)  # [key heads, rows, group, width]
        scores = torch.bmm(own.flatten(1, 2), keys.mT).view(*own.shape[:3], -1)
        scores = heads.logits(scores).masked_fill_(unseen, -torch.inf)
        log_sums[run] = scores.logsumexp(dim=3).transpose(0, 1)
        scores = scores.softmax(dim=3).masked_fill_(unseen, 0)
        mixed[run] = torch.bmm(scores.flatten(1, 2), values).view(own.shape).transpose(0, 1)
    return Attended(mixed.flatten(1).to(queries.dtype), log_sums.flatten(1))


def best_tokens(scores: Tensor, size: int) -> Tensor:
    """Float32 [rows, 2 * size + 2], in which tokens are exact up to 2**24.

    A row holds its best scores from the highest down, that highest again, the logarithm of the
    softmax's sum in units of it, and the best scores' tokens. Of equals, the lower token is first.
    """
    per_row = 10 * scores.shape[1] + 40 * _GROUP * (size + 1)
    return torch.cat([_best_tokens(piece, size) for [piece] in _pieces(per_row, scores)])


def _best_tokens(scores: Tensor, size: int) -> Tensor:
    rows, vocabulary = scores.shape
    tokens = torch.arange(vocabulary, device=scores.device)
    if (groups := vocabulary // _GROUP) > size:
        grouped, rest = tokens[: groups * _GROUP].view(groups, -1), tokens[groups * _GROUP :]
        maxima = scores[:, : groups * _GROUP].unflatten(1, (groups, -1)).amax(dim=2)
        chosen = grouped[_places_of_best(maxima, tokens[:groups], size)]
        tokens = torch.cat([chosen.flatten(1), rest.expand(rows, -1)], dim=1)
    tokens = tokens.expand(rows, -1)
    tokens = tokens.gather(1, _places_of_best(scores.gather(1, tokens), tokens, size))
    values = scores.gather(1, tokens).float()
    # One kernel, where `logsumexp` makes four passes.
    log_sums = scores.log_softmax(1, dtype=torch.float32).gather(1, tokens[:, :1]).neg_()
    unused = values == -torch.inf
    log_sums.masked_fill_(unused[:, :1], 0)
    return torch.cat(
        [values, values[:, :1], log_sums, tokens.float().masked_fill_(unused, 0)], dim=1
    )


def _places_of_best(values: Tensor, numbers: Tensor, size: int) -> Tensor:
    """`topk` breaks ties as it likes, so it gets keys that end in each value's number."""
    bits = (values.float() + 0).view(torch.int32)  # adding 0 turns -0.0 into 0.0
    ordered = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    return ((ordered.long() << 32) - numbers).topk(size).indices


def _pieces(bytes_a_row: int, *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    size = _rows_that_fit(bytes_a_row)
    return zip(*(tensor.split(size) for tensor in tensors), strict=True)


def _rows_that_fit(bytes_a_row: int) -> int:
    return max(int(scratch_bytes() / bytes_a_row), 1)

"""Your own PyTorch model: python sweep.py -m model=examples.own_model:build beam_size=1,2,5

The weights here are random, so the outputs are nonsense. Load your own in `build`.
"""

import torch
from torch import Tensor, nn


class ByteTranslator(nn.Module):
    """A GRU encoder-decoder over UTF-8 bytes."""

    start = 256  # the decoder's first input
    eos = 257
    source_end = (eos,)  # added after every source
    banned = (start,)

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.embed = nn.Embedding(258, width)
        self.encoder = nn.GRU(width, width, batch_first=True)
        self.decoder = nn.GRU(width, width, batch_first=True)
        self.project = nn.Linear(width, 258)

    def tokenize(self, text: str) -> list[int]:
        return list(text.encode())

    def detokenize(self, tokens: list[int]) -> str:
        return bytes(tokens).decode(errors="replace")

    def next_logits(self, sources: Tensor, prefixes: Tensor) -> Tensor:
        """[rows, source length] and [rows, prefix length] give [rows, vocabulary]."""
        _, state = self.encoder(self.embed(sources))
        outputs, _ = self.decoder(self.embed(prefixes), state)
        return self.project(outputs[:, -1])


def build() -> ByteTranslator:
    torch.manual_seed(0)
    return ByteTranslator()

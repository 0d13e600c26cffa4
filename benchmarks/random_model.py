"""Write a random model of a well-known shape, to measure time and memory with."""

import argparse
from pathlib import Path

import torch

from benchmarks.gpu.shapes import SHAPES, random_model, save_with_tokenizer
from sweeps.data import read_lines


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.random_model", description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("src", help="a text, whose words become tokens")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    arguments = parser.parse_args()
    dtype = getattr(torch, arguments.dtype)
    torch.set_default_dtype(dtype)
    model = random_model(arguments.shape, "cpu")
    # A trained model's scores spread by about 4, and do not just favour the token before.
    norm = [each for each in model.get_decoder().modules() if "Norm" in type(each).__name__][-1]
    length = model.get_output_embeddings().weight.norm(dim=1).mean()
    norm.weight.data = torch.randn_like(norm.weight).sign() * 4 / length.detach()
    save_with_tokenizer(model, read_lines(arguments.src), arguments.folder, dtype)
    print(f"{model.num_parameters():,} parameters")


if __name__ == "__main__":
    main()

"""The prompt that both sides of a comparison are given."""

import argparse

from sweeps.data import read_lines


def add_prompt_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--prompt", help="a template with {source}")
    parser.add_argument(
        "--examples",
        nargs=3,
        metavar=("COUNT", "SRC", "REF"),
        help="instead, a prompt that shows the first pairs of these files",
    )


def prompt_of(arguments: argparse.Namespace) -> str | None:
    if not arguments.examples:
        return arguments.prompt
    count, *files = arguments.examples
    pairs = zip(*(read_lines(file)[: int(count)] for file in files), strict=True)
    shown = [f"Text: {source}\nTranslation: {reference}" for source, reference in pairs]
    return "\n\n".join(["Translate each text.", *shown, "Text: {source}\nTranslation:"])

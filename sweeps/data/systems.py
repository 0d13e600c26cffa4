"""Other toolkits' outputs, read as the cells of a sweep."""

from collections.abc import Sequence
from pathlib import Path

from decoding import InputError
from sweeps.data.text import composed, read_lines
from sweeps.records import CellOutputs, Corpus, SweepOutputs
from sweeps.seeds import split_seeds
from sweeps.spelling import unique_names

File = str | Path


def from_files(
    references: Sequence[File],
    hypotheses: Sequence[File],
    *,
    sources: File | None = None,
    docs: File | None = None,
    langs: str | None = None,
    seeds: int = 5,
    sentences: int | None = None,
) -> SweepOutputs:
    """One cell per file of hypotheses, with the seeds that a sweep would use."""
    paths = [path for path in (*references, *hypotheses, sources, docs) if path]
    texts = {path: composed(read_lines(path)) for path in paths}
    count = len(texts[references[0]])
    for path, text in texts.items():
        if len(text) != count:
            raise InputError(
                f"{references[0]} has {count:,} lines but {path} has {len(text):,}. "
                "They must match line by line."
            )
        if path in references and not any(map(str.strip, text)):
            raise InputError(f"{path} holds no references.")
    if docs:
        texts[docs] = [doc.strip() for doc in texts[docs]]
    seed_lines = split_seeds(count, seeds, sentences, texts[docs] if docs else None)
    lines = sorted(line for seed in seed_lines for line in seed)

    def chosen(path: File) -> list[str]:
        return [texts[path][line - 1] for line in lines]

    names = [Path(path).name for path in hypotheses]
    if len(set(names)) < len(set(hypotheses)):
        names = list(map(str, hypotheses))
    corpus = Corpus(
        name=Path(references[0]).name,
        sources=chosen(sources) if sources else None,
        references=list(map(chosen, references)),
        docs=chosen(docs) if docs else None,
        langs=langs,
    )
    cells = [
        CellOutputs(name, {"file": str(path)}, chosen(path))
        for name, path in zip(unique_names(names), hypotheses, strict=True)
    ]
    return SweepOutputs(corpus, lines, seed_lines, cells)

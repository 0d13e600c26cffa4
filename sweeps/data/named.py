"""Test sets known by name: the built-in sample and sacreBLEU's."""

from dataclasses import replace
from difflib import get_close_matches
from http.client import HTTPException
from pathlib import Path

from decoding import InputError
from sweeps.data.columns import Choice
from sweeps.data.languages import DEFAULT_LANGS, language_pair
from sweeps.data.tables import read_table
from sweeps.data.text import read_lines
from sweeps.records import Corpus

SAMPLE = "sample"


def read_sample(langs: str | None) -> Corpus:
    if set(language_pair(langs)) != {"en", "de"}:
        raise InputError(
            f"The built-in sample is English and German, so it cannot serve langs={langs}. "
            "Give a test set with data=, or with src= and ref=."
        )
    table = read_table(Path(__file__).with_name("sample.tsv"), Choice.parse(None, langs))
    return replace(table, name=SAMPLE)


def read_sacrebleu_set(name: str, langs: str | None) -> Corpus:
    from sacrebleu.dataset import DATASETS
    from sacrebleu.utils import SACREBLEU_DIR

    dataset = DATASETS.get(name) or DATASETS.get(name.lower())
    if dataset is None:
        close = get_close_matches(name, [SAMPLE, *DATASETS], n=1)
        hint = f"Did you mean {close[0]}?" if close else "`sacrebleu --list` names the sets."
        raise InputError(f"data={name} is neither a file nor a sacreBLEU test set. {hint}")

    pair = langs if langs in dataset.langpairs else "-".join(language_pair(langs))
    if langs is None and len(dataset.langpairs) == 1:
        (pair,) = dataset.langpairs
    if pair not in dataset.langpairs:
        raise InputError(
            f"{name} has no {langs or DEFAULT_LANGS}. "
            f"Set langs= to one of {', '.join(dataset.langpairs)}."
        )

    try:
        files = dict(zip(dataset.fieldnames(pair), dataset.get_files(pair), strict=True))
        reference_files = dataset.get_reference_files(pair)
    except (OSError, HTTPException, SyntaxError, SystemExit) as error:
        # sacreBLEU exits on a bad checksum or certificate, and a cut XML file is a SyntaxError.
        cause = "its download failed" if isinstance(error, SystemExit) else error
        raise InputError(
            f"Cannot get {name}: {cause}. Delete {Path(SACREBLEU_DIR, dataset.name)} and try "
            "again, or copy that folder from a machine with internet access."
        ) from None
    docs = read_lines(files["docid"]) if "docid" in files else []
    return Corpus(
        dataset.name,
        read_lines(files["src"]),
        [read_lines(file) for file in reference_files],
        docs if docs and all(docs) else None,  # some sets have the field and leave it empty
        pair,
    )

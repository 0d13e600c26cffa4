"""Test sets known by name: the built-in sample and sacreBLEU's."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from http.client import HTTPException
from pathlib import Path

from decoding import InputError
from sweeps.data.columns import Request
from sweeps.data.files import FOR_GROUPS, FileContent, Texts, read_file
from sweeps.data.language_hints import identity, sides
from sweeps.data.lines import read_lines

SAMPLE = "sample"
_BOTH = ("src", "ref")


def read_sample(langs: str | None) -> FileContent:
    langs = langs or "en-de"
    if set(_identities(langs)) != {"en", "de"}:
        raise InputError(
            f"The built-in sample is English and German, so it cannot serve langs={langs}. "
            "Give a test set with data=, or with src= and ref=."
        )
    table = read_file(Path(__file__).with_name("sample.tsv"), Request(_BOTH, {}, langs))
    return replace(
        table, name=SAMPLE, texts=[replace(texts, name="") for texts in table.texts], names=()
    )


def read_sacrebleu_set(name: str, langs: str | None, groups: Sequence[str] = ()) -> FileContent:
    from sacrebleu.dataset import DATASETS
    from sacrebleu.utils import SACREBLEU_DIR

    dataset = DATASETS.get(name) or DATASETS.get(name.lower())
    if dataset is None:
        close = get_close_matches(name, [SAMPLE, *DATASETS], n=1)
        hint = f"Did you mean {close[0]}?" if close else "`sacrebleu --list` names the sets."
        raise InputError(f"data={name} is neither a file nor a sacreBLEU test set. {hint}")

    pairs = [p for p in dataset.langpairs if not langs or _identities(p) == _identities(langs)]
    if langs not in pairs and len(pairs) != 1:
        problem = "has several language pairs" if pairs else f"has no {langs}"
        raise InputError(f"{name} {problem}. Set langs= to one of {', '.join(dataset.langpairs)}.")
    pair = langs if langs in pairs else pairs[0]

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
    texts = [Texts("src", "", read_lines(files["src"]))]
    texts += [Texts("ref", "", read_lines(file)) for file in reference_files]
    if docs and all(docs):  # some sets have the field and leave it empty
        texts.append(Texts("docs", "", docs))
    texts += [Texts(FOR_GROUPS, each, read_lines(files[each])) for each in groups if each in files]
    if len({len(part.lines) for part in texts}) > 1:
        raise InputError(f"The files of {name} in {SACREBLEU_DIR} differ in length. Delete them.")
    return FileContent(dataset.name, _BOTH, texts, languages=sides(pair), names=tuple(files))


def _identities(langs: str) -> list[str]:
    return [identity(side or "") for side in sides(langs)]

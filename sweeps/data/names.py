"""What a column's name says about it."""

import re
from collections.abc import Sequence

from sweeps.data.language_hints import Direction, field_language, identity, word_language

_TEXT = "(text|sentence|segment)?s?"
_NUMBER = r"(\d*|[a-d])"
_LANGUAGE = "lang(uage)?(code)?"
ANY_TEXT = r"(text|sentence|segment)s?\d*"
UNSURE_REFERENCE = r"(translation|output)\d*"  # a system's, as often as a person's
ANSWER = rf"answers?{_TEXT}\d*"
OFFSET = r"answers?answerstart\d*"  # SQuAD keeps these numbers beside its answers' texts

# For each role, groups of patterns in falling order of trust. Columns that match one pattern
# belong together, as ref1 and ref2 do. Those that match two patterns of a group are rivals.
_USUAL = {
    "src": [
        [f"(src|source){_TEXT}"],
        ["inputs?|original|article|dialogue"],
        ["text|sentence|document"],
        ["question|problem"],
    ],
    "ref": [
        [f"(ref|reference){_TEXT}{_NUMBER}", rf"(gold|groundtruth){_TEXT}\d*"],
        [rf"(tgt|trg|target){_TEXT}\d*", "postedit(ed)?", "expected(output)?"],
        [r"translation\d*", r"summary\d*", r"highlights\d*", r"output\d*"],
        [ANSWER, "answerkey"],
        ["solution"],
    ],
    "hyp": [
        [f"hyp(othes[ie])?{_TEXT}", f"pred(iction)?{_TEXT}", "mt", "output", f"generated{_TEXT}"],
        ["translation", "summary"],
        ["resps", "outputs", "responses", "completions", "generations", "samples"],
    ],
    "docs": [["(doc|document)s?(id|name)s?"], ["docs?|document"]],
    "id": [["(seg|segment|sent|sentence)id"], ["id"], ["idx|index|uid"]],
    "bad": [["isbad(source|target|reference)?"]],
    "pair": [[f"lp|langs|{_LANGUAGE}pair"]],
    "src_lang": [[f"(src|source){_LANGUAGE}"]],
    "ref_lang": [[f"(trg|tgt|target){_LANGUAGE}"]],
    "lang": [[_LANGUAGE]],
}
_WITH_LANGUAGE = re.compile(
    r"((?:src|source|ref|reference|tgt|trg|target|text|sentence|translation)\d*)[-_ (]+([\w-]+)\)?",
    re.I,
)


def plain(name: str) -> str:
    """`docid` for `Doc ID`, `doc_id` and ` doc-id `."""
    return re.sub(r"[\W_]", "", name).casefold()


def stem(name: str) -> str:
    """Without a language or an author: `source` for `Source (en)`, `ref` for `ref:A`."""
    tagged = _WITH_LANGUAGE.fullmatch(name.strip())
    return plain(tagged[1] if tagged and word_language(tagged[2]) else name.partition(":")[0])


def parts(name: str) -> list[str]:
    return name.split(".") if re.fullmatch(r"[\w-]+(\.[\w-]+)+", name) else [name]


def list_name(name: str) -> str:
    """`outputs` for that list's item `outputs.2`."""
    return re.sub(r"(\.\d+)+$", "", name)


def usual(role: str, names: Sequence[str]) -> list[list[int]]:
    """The columns with the role's most trusted names, as one list for each rival."""
    stems = [stem(list_name(name) if role == "hyp" else name) for name in names]
    for group in _USUAL[role]:
        rivals = [[i for i, s in enumerate(stems) if re.fullmatch(p, s)] for p in group]
        if any(rivals):
            return list(filter(None, rivals))
    return []


def named(role: str, names: Sequence[str]) -> list[int]:
    return [position for rival in usual(role, names) for position in rival]


def is_outright(name: str) -> bool:
    """Whether it says its side, as `source_en` does and `text_en` does not."""
    return stem(name).startswith(("src", "source", "ref", "tgt", "trg", "target"))


def role_of(name: str) -> str | None:
    return next((role for role in _USUAL if usual(role, [name])), None)


def column_language(name: str, expected: Direction) -> str | None:
    """The language of `de`, `German`, `translation.de`, `text_de` or `Target (de)`."""
    *outer, last = parts(name.strip())
    if outer in (["translation"], ["tuv"]):
        return field_language(last)
    tagged = _WITH_LANGUAGE.fullmatch(last)
    return word_language(tagged[2]) if tagged else word_language(last, expected)


def meaning(name: str, expected: Direction) -> str | None:
    """The language or the role that a header's cell would stand for."""
    language = column_language(name, expected)
    return identity(language) if language else role_of(name)

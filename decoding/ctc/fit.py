"""Whether an n-gram model suits a CTC model's labels, and the texts that they should spell."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable

from decoding.ctc.labels import Labels
from decoding.ctc.ngrams import NGrams
from decoding.errors import InputError

_WORDS_SAMPLED = 5_000
_MOST_IN_OTHER_CASE = 0.1  # a model of cased text has several times this
_LEAST_KNOWN = 0.5


def check_case(lm: NGrams, labels: Labels) -> None:
    words = lm.sample(_WORDS_SAMPLED)
    case, fold = _case_of(labels)
    misfits = [w for w in words if not labels.can_spell(w) and labels.can_spell(fold(w))]
    if len(misfits) > _MOST_IN_OTHER_CASE * len(words):
        raise InputError(
            f"The model writes {case} case, and {len(misfits) / len(words):.0%} of the words in "
            f"lm={lm.path} are not, such as {misfits[0]!r}. It could never match them. "
            f"Make it from text in {case} case, or convert it as docs/speech.md shows."
        )


def known_share(lm: NGrams, labels: Labels, references: Iterable[str]) -> float:
    """Of their words, as the labels would spell them. Refuses a model that knows few."""
    _, fold = _case_of(labels)
    counts: Counter[str] = Counter()
    for word, count in Counter(word for text in references for word in text.split()).items():
        letters = fold(unicodedata.normalize("NFC", word).replace("’", "'"))
        spelled = "".join(each for each in letters if each.isalnum() or labels.can_spell(each))
        counts[spelled] += count * bool(spelled)
    unknown = Counter({w: n for w, n in counts.items() if n and not lm.knows(w.encode())})
    share = 1 - unknown.total() / max(counts.total(), 1)
    if share < _LEAST_KNOWN:
        examples = ", ".join(repr(word[:30]) for word, _ in unknown.most_common(3))
        raise InputError(
            f"lm={lm.path} knows only {share:.0%} of the references' words, and not {examples}. "
            "Give a model of whole words, in the references' language and spelling."
        )
    return share


def _case_of(labels: Labels) -> tuple[str, Callable[[str], str]]:
    letters = "".join(labels.characters)
    if letters.isupper():
        return "upper", str.upper
    return ("lower", str.lower) if letters.islower() else ("mixed", str)

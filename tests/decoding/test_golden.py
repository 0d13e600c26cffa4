"""Stores reuse outputs for as long as SEMANTICS_VERSION stands, so until then none may change.

`python -m tests.decoding.test_golden` records the searches that a version's file lacks. It never
changes a recorded one, and nor should you: raise the version instead.
"""

import hashlib
import json
from pathlib import Path

import pytest

from decoding import PRESETS, Settings, decode, resolve
from decoding.presets import SERVERS
from decoding.protocol import TokenRules
from decoding.settings import SEMANTICS_VERSION
from sweeps.backends.tree import TreeBackend
from tests.decoding.toys import Toy

FILE = Path(__file__).with_name("golden") / f"semantics-{SEMANTICS_VERSION}.json"
SENTENCES = ["1", "23", "456", "7788", "91234", "565656"]
STRATEGIES = "greedy", "beam", "diverse", "sample", "mbr", "exact"
OTHERS = """
    finished=shrink stop=count,patience=2 stop=heuristic penalty=reward alpha=0,stop_on_top=True
    alpha=2 alpha=2,normalize=pruning length_offset=3,alpha=2 expand_top=2 prune_margin=0.5
    min_len=4 min_len_ratio=1 max_len=3 max_len=3,at_limit=compete max_len=3,forced_eos=free
    max_len=3,forced_eos=ignored no_repeat_ngram_size=2 repetition_penalty=1.5
    repetition_penalty=1.5,constrain=logits no_repeat_ngram_size=1,repeat_scope=context
    min_len=4,renormalize=True strategy=diverse,groups=3,diversity_penalty=2
    strategy=sample,temperature=0.5 strategy=sample,top_k=2 strategy=sample,top_p=0.7
    strategy=sample,epsilon=0.1 strategy=sample,sampling_seed=7 strategy=exact,exact_budget=10
    frequency_penalty=1,presence_scope=context frequency_penalty=1,repeat_window=2
    presence_penalty=1 strategy=sample,min_p=0.3,top_p=0.7,filter_order=min_p_first
"""


class HashedLogits(Toy):
    """A model that no library's random numbers can change."""

    returns_logprobs = False

    def __init__(self):
        rules = TokenRules(eos=(0,), forced_last=0, banned=(7,))
        super().__init__(self.logits, rules, start=1)

    @staticmethod
    def logits(sentence, prefix):
        bits = hashlib.sha256(bytes([*sentence, 255, *prefix])).digest()
        logits = [int.from_bytes(bits[at : at + 2]) / 2**14 - 2 for at in range(0, 16, 2)]
        return [logits[0] + (len(prefix) - len(sentence)) / 2, *logits[1:]]


def cells():
    """By label."""
    usual = {"beam_size": 3, "n_best": 2, "samples": 6, "max_len_ratio": 1, "max_len_extra": 3}
    found = {
        f"preset={preset},strategy={strategy}": resolve(preset, strategy=strategy, **usual)
        for preset in (None, *PRESETS)
        if isinstance(resolve(preset), Settings)
        for strategy in (("greedy", "sample") if preset in SERVERS else STRATEGIES)
    }
    for label in OTHERS.split():
        keys = dict(pair.split("=") for pair in label.split(","))
        typed = {k: v if v[0].islower() else json.loads(v.lower()) for k, v in keys.items()}
        found[label] = Settings(**usual | typed)
    return found


def outputs():
    """By the search's key in the store: its label, its tokens and the sum of its scores."""
    grid = cells()
    decoded = decode(HashedLogits().model, SENTENCES, list(grid.values()), workers=1).outputs
    return {
        TreeBackend().search_key(cell.searched()): [
            label,
            " ".join("/".join(map(spelled, each.n_best)) + "!" * each.proved for each in own),
            round(sum(one.score for each in own for one in each.n_best), 4),
        ]
        for (label, cell), own in zip(grid.items(), decoded, strict=True)
    }


def spelled(hypothesis):
    return "".join(map(str, hypothesis.tokens)) + "-" * hypothesis.cut


def recorded():
    return json.loads(FILE.read_text()) if FILE.exists() else {}


def test_outputs_change_only_with_the_semantics_version():
    found, golden = outputs(), recorded()
    changed = [
        label
        for key, (label, tokens, score) in found.items()
        if key in golden and golden[key][1:] != [tokens, pytest.approx(score, abs=1e-3)]
    ]
    assert not changed, "These outputs changed. If they were meant to, raise SEMANTICS_VERSION."
    new = [found[key][0] for key in found.keys() - golden.keys()]
    assert not new, "Record these searches: python -m tests.decoding.test_golden"


if __name__ == "__main__":
    lines = [f'"{key}": {json.dumps(value)}' for key, value in (outputs() | recorded()).items()]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")

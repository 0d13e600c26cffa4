"""What any search must do, checked on both the reference and the engine."""

import math
from dataclasses import replace
from itertools import product

import pytest

from decoding import Hypothesis, Output, Settings, resolve
from decoding.protocol import TokenRules
from tests.decoding.toys import (
    EOS,
    by_engine,
    by_reference,
    enumerated,
    random_toy,
    table_toy,
    tokens_of,
)

RULES = ["stay", "retire", "shrink", "refill", "collect"]
A, B, C = 1, 2, 3


@pytest.fixture(params=[by_reference, by_engine])
def search(request):
    return request.param


@pytest.mark.parametrize("penalty", ["gnmt", "power", "reward"])
@pytest.mark.parametrize("finished", RULES)
def test_a_beam_wide_enough_equals_enumeration(search, finished, penalty):
    for seed, at_limit in product(range(4), ["fallback", "compete"]):
        toy = random_toy(seed, vocabulary=3, ties=seed % 2)
        settings = Settings(
            beam_size=64, n_best=4, max_len=4, finished=finished, penalty=penalty, at_limit=at_limit
        )
        if expected := enumerated(toy, settings)[:4]:
            found = search(toy, settings).n_best
            assert [(each.normalized, each.tokens) for each in found] == expected


@pytest.mark.parametrize(
    ("penalty", "expected"),
    [("gnmt", -1 / (8 / 6) ** 2), ("power", -1 / 9), ("reward", -1 + 2 * 3)],
)
def test_length_counts_eos_and_the_offset(search, penalty, expected):
    toy = table_toy({(): {A: math.exp(-1)}})
    best = search(toy, Settings(alpha=2, penalty=penalty, length_offset=1)).best
    assert (best.tokens, best.score, best.normalized) == ((A, EOS), -1, pytest.approx(expected))


def test_the_best_path_can_need_width_two(search):
    toy = table_toy({(): {A: 0.6, B: 0.4}, (A,): {A: 0.4, B: 0.3, C: 0.3}, (B,): {C: 1}})
    assert search(toy, Settings(beam_size=1)).best.tokens == (A, A, EOS)
    assert search(toy, Settings(beam_size=2)).best.tokens == (B, C, EOS)


def test_a_hypothesis_follows_its_parent_when_the_beam_is_reordered(search):
    toy = table_toy(
        {
            (): {A: 0.6, B: 0.4},
            (A,): {A: 0.1, B: 0.1},
            (B,): {A: 0.5, B: 0.5},
            (B, A): {A: 0.2},
            (B, B): {C: 0.9},
        }
    )
    found = search(toy, Settings(beam_size=2, n_best=2))
    assert tokens_of(found) == [(B, B, C, EOS), (B, A, A, EOS)]


def test_width_one_is_greedy_when_eos_ranks_second(search):
    toy = table_toy({(): {A: 0.51, EOS: 0.49}, (A,): {B: 0.4, EOS: 0.3, C: 0.3}})
    for settings in Settings(beam_size=1), Settings(strategy="greedy", finished="collect"):
        assert search(toy, settings).best.tokens == (A, B, EOS)
    assert search(toy, Settings(beam_size=1, finished="collect")).best.tokens == (EOS,)


@pytest.mark.parametrize("n_best", [1, 2, 3])
def test_count_misses_a_late_winner_and_safe_finds_it(search, n_best):
    table = {(A,) * i: {A: 0.9, EOS: 0.04} for i in range(6)}
    settings = Settings(beam_size=3, n_best=n_best, finished="refill", max_len=20)
    assert search(table_toy(table), settings).best.tokens == (A,) * 6 + (EOS,)
    assert len(search(table_toy(table), replace(settings, stop="count")).best.tokens) <= 3
    patient = replace(settings, stop="count", patience=2.5)
    assert search(table_toy(table), patient).best.tokens == (A,) * 6 + (EOS,)


@pytest.mark.parametrize("finished", RULES)
def test_stopping_safely_equals_running_on(search, finished):
    for seed, alpha, n_best in product(range(5), [-1, 0, 0.6, 2], [1, 3]):
        toy = random_toy(seed)
        settings = Settings(beam_size=3, alpha=alpha, finished=finished, max_len=8, n_best=n_best)
        never_full = search(toy, replace(settings, n_best=100))
        assert tokens_of(search(toy, settings)) == tokens_of(never_full)[:n_best]


def test_raising_alpha_never_shortens_the_winner_and_zero_is_the_raw_score(search):
    for seed, penalty in product(range(6), ["gnmt", "power", "reward"]):
        settings = Settings(penalty=penalty, finished="retire", max_len=8)
        winners = [search(random_toy(seed), replace(settings, alpha=a)).best for a in (0, 1, 2, 4)]
        lengths = [len(winner.tokens) for winner in winners]
        assert lengths == sorted(lengths)
        assert winners[0].normalized == winners[0].score


@pytest.mark.parametrize("finished", RULES)
def test_placement_of_normalization_matters_only_when_finished_hypotheses_stay(search, finished):
    def differs(seed):
        final = Settings(beam_size=3, alpha=2, penalty="power", finished=finished, max_len=8)
        toy = random_toy(seed)
        return search(toy, final).best != search(toy, replace(final, normalize="pruning")).best

    assert any(map(differs, range(30))) == (finished == "stay")


@pytest.mark.parametrize(
    ("finished", "expected"),
    [
        ("stay", [(EOS,), (A, A, EOS)]),
        ("shrink", [(EOS,), (A, A, EOS)]),
        ("retire", [(EOS,), (A, A, EOS), (A, B, EOS)]),
        ("refill", [(EOS,), (A, A, EOS), (B, C, EOS)]),
        ("collect", [(EOS,), (A, A, EOS), (B, C, EOS), (A, EOS)]),
    ],
)
def test_each_rule_for_finished_hypotheses(search, finished, expected):
    toy = table_toy(
        {(): {EOS: 0.45, A: 0.4, B: 0.15}, (A,): {A: 0.6, B: 0.3, EOS: 0.1}, (B,): {C: 1}}
    )
    assert tokens_of(search(toy, Settings(beam_size=2, n_best=9, finished=finished))) == expected


def test_exact_ties_go_to_lower_token_ids(search):
    toy = table_toy({(): {C: 0.25, B: 0.25, A: 0.25}, (A,): {C: 1}})
    assert search(toy, Settings(strategy="greedy")).best.tokens == (A, C, EOS)
    found = search(toy, Settings(beam_size=2, alpha=0, n_best=2))
    assert tokens_of(found) == [(A, C, EOS), (B, EOS)]


@pytest.mark.parametrize("start", [EOS, A])
def test_the_start_token_neither_ends_nor_masks_the_search(search, start):
    toy = table_toy({(): {A: 1}, (A,): {A: 1}}, start=start)
    assert search(toy, Settings()).best.tokens == (A, A, EOS)


@pytest.mark.parametrize("finished", RULES)
def test_a_width_above_the_vocabulary_yields_no_junk(search, finished):
    toy = table_toy({(): {A: 0.7, B: 0.3}})
    found = search(toy, Settings(beam_size=50, n_best=50, finished=finished))
    assert tokens_of(found) == [(A, EOS), (B, EOS)]


def test_a_dead_end_gives_an_empty_cut_output(search):
    best = search(table_toy({(): {EOS: 1}}), Settings(min_len=1)).best
    assert (best.tokens, best.cut) == ((), True)


def test_unfinished_hypotheses_at_the_limit(search):
    toy = table_toy({(): {A: 0.9, EOS: 0.1}, (A,): {A: 1}})
    fallback = Settings(beam_size=2, max_len=2)
    competing, alone = replace(fallback, at_limit="compete"), replace(fallback, beam_size=1)
    answers = [search(toy, settings).best for settings in (fallback, competing, alone)]
    assert [(a.tokens, a.cut) for a in answers] == [((EOS,), False), ((A, A), True), ((A, A), True)]


def test_the_length_limits_follow_the_source(search):
    endless = table_toy({(A,) * i: {A: 1} for i in range(99)})
    assert len(search(endless, Settings(), "1234").best.tokens) == 3 * 4 + 10
    eager = table_toy({(A,) * i: {A: 0.1, EOS: 0.9} for i in range(99)})
    assert search(eager, Settings(min_len_ratio=0.5), "1234").best.tokens == (A, A, EOS)


def test_forced_and_banned_tokens(search):
    rules = TokenRules(eos=(EOS,), forced_first=(C,), forced_last=EOS, banned=(A,))
    toy = table_toy({(C,): {A: 0.6, B: 0.4}, (C, B): {B: 0.9, EOS: 0.1}}, rules=rules)
    for keys, tokens, probability in [
        ({}, (C, B, EOS), 0.04),
        ({"forced_eos": "free"}, (C, B, EOS), 0.4),
        ({"forced_eos": "free", "constrain": "logits"}, (C, B, EOS), 1),
        ({"forced_eos": "ignored"}, (C, B, B), 0.36),
    ]:
        best = search(toy, Settings(beam_size=1, max_len=3, **keys)).best
        assert (best.tokens, best.cut) == (tokens, True)
        assert math.exp(best.score) == pytest.approx(probability)


def test_any_of_several_eos_tokens_ends_a_hypothesis(search):
    toy = table_toy({(): {A: 0.5, C: 0.3, EOS: 0.2}, (A,): {C: 1}}, rules=TokenRules(eos=(EOS, C)))
    assert tokens_of(search(toy, Settings(n_best=5))) == [(A, C), (C,), (EOS,)]


@pytest.mark.parametrize("finished", RULES)
@pytest.mark.parametrize("stop_at", ["b", "ab", ("aaaa", "ba")])
def test_with_stop_strings_a_beam_wide_enough_equals_enumeration(search, finished, stop_at):
    for seed in range(3):
        toy = random_toy(seed, vocabulary=3)
        settings = Settings(beam_size=16, n_best=6, max_len=4, finished=finished, stop_at=stop_at)
        expected = [tokens for _, tokens in enumerated(toy, settings)[:6]]
        assert tokens_of(search(toy, settings)) == expected


@pytest.mark.parametrize(
    ("stop_at", "tokens"),
    [("b", (A, B)), ("abbbc", (A, B, C)), (("ca", "bc"), (A, B, C)), ("ac", (A, B, C, A, EOS))],
)
def test_a_stop_string_ends_a_hypothesis_inside_a_token_or_across_several(search, stop_at, tokens):
    toy = table_toy({(): {A: 1}, (A,): {B: 1}, (A, B): {C: 1}, (A, B, C): {A: 1}})
    best = search(toy, Settings(stop_at=stop_at, max_len=len(tokens))).best
    assert (best.tokens, best.cut) == (tokens, False)


def test_what_follows_a_stop_string_has_no_say_in_the_winner(search):
    toy = table_toy({(): {B: 0.6, A: 0.4}, (B,): {A: 0.3, B: 0.3, C: 0.3}})
    assert search(toy, Settings(alpha=0)).best.tokens == (A, EOS)
    assert search(toy, Settings(alpha=0, stop_at="b")).best.tokens == (B,)


def test_a_stop_string_can_begin_in_the_prompt_but_never_ends_there(search):
    toy = table_toy({(): {B: 1}, (B,): {C: 1}}, start=A)
    assert search(toy, Settings(stop_at="ab")).best.tokens == (B, C, EOS)
    assert search(toy, Settings(stop_at="ab", stop_scope="context")).best.tokens == (B,)
    assert search(toy, Settings(stop_at="a", stop_scope="context")).best.tokens == (B, C, EOS)


def test_refill_looks_past_only_so_many_stop_strings(search):
    toy = table_toy({(): {A: 0.4, B: 0.35, C: 0.25}})
    settings = Settings(beam_size=1, n_best=2, finished="refill")
    assert tokens_of(search(toy, replace(settings, stop_at="a"))) == [(A,), (B, EOS)]
    assert tokens_of(search(toy, replace(settings, stop_at=("a", "b")))) == [(A,)]


def test_repeats_can_be_banned_or_penalized(search):
    toy = table_toy({(A,) * i: {A: 0.5, B: 0.4, EOS: 0.1} for i in range(5)})
    greedy = Settings(strategy="greedy")
    assert search(toy, replace(greedy, no_repeat_ngram_size=2)).best.tokens == (A, A, B, EOS)
    assert search(toy, replace(greedy, repetition_penalty=1.5)).best.tokens == (A, B, EOS)


@pytest.mark.parametrize(
    ("keys", "lost"),
    [
        ({"presence_penalty": 1}, {B: 1}),
        ({"frequency_penalty": 1}, {B: 2}),
        ({"presence_penalty": 0.5, "frequency_penalty": -1}, {B: -1.5}),
        ({"frequency_penalty": 1, "repeat_scope": "context"}, {B: 2}),
        ({"frequency_penalty": 1, "presence_scope": "context"}, {A: 1, B: 2}),
        ({"frequency_penalty": 1, "presence_scope": "context", "repeat_window": 1}, {B: 1}),
    ],
)
def test_presence_and_frequency_are_taken_from_the_logits(search, keys, lost):
    last = {A: 0.5, B: 0.3, C: 0.2}
    toy = table_toy({(): {B: 1}, (B,): {B: 1}, (B, B): last}, start=A)
    weights = {token: share * math.exp(-lost.get(token, 0)) for token, share in last.items()}
    found = search(toy, Settings(n_best=3, **keys)).n_best
    assert {each.tokens[2]: math.exp(each.score) for each in found} == pytest.approx(
        {token: weight / sum(weights.values()) for token, weight in weights.items()}, rel=1e-5
    )


def test_pruning_by_rank_and_by_margin(search):
    toy = table_toy({(): {A: 0.6, B: 0.3, C: 0.1}})
    assert len(search(toy, Settings(n_best=5, expand_top=2)).n_best) == 2
    assert len(search(toy, Settings(n_best=5, prune_margin=0.5)).n_best) == 1


def test_later_groups_avoid_the_tokens_of_earlier_ones_and_keep_true_scores(search):
    toy = table_toy({(): {A: 0.8, B: 0.2}, (A,): {A: 0.5, B: 0.5}, (B,): {C: 1}})
    settings = Settings(strategy="diverse", beam_size=2, n_best=2, diversity_penalty=5)
    found = search(toy, settings)
    assert tokens_of(found) == [(A, A, EOS), (B, C, EOS)]
    assert found.n_best[1].score == pytest.approx(math.log(0.2))
    assert tokens_of(search(toy, replace(settings, diversity_penalty=0))) == [(A, A, EOS)]


def test_a_preset_can_make_width_one_greedy(search):
    toy = table_toy({(): {A: 1}, (A,): {EOS: 0.6, B: 0.4}})
    assert search(toy, resolve("transformers", beam_size=1, alpha=3)).best.tokens == (A, EOS)
    as_beam = resolve("transformers", beam_size=1, alpha=3, width_one="beam", stop="safe")
    assert search(toy, as_beam).best.tokens == (A, B, EOS)


def test_greedy_search_is_constrained_by_its_own_key_and_not_by_width_one(search):
    toy = table_toy({(): {EOS: 0.5, A: 0.5}})  # banning EOS before the softmax makes A certain

    def score(**keys):
        return search(toy, Settings(min_len=1, **keys)).best.score

    half = pytest.approx(math.log(0.5))
    assert score(beam_size=1, width_one="greedy") == half
    assert score(beam_size=2, greedy_constrain="logits") == half
    assert score(strategy="greedy", greedy_constrain="logits") == pytest.approx(0, abs=1e-6)


def test_a_blank_source_can_be_skipped(search):
    toy, skipping = random_toy(0), Settings(min_len=1, blank_source="skip")
    decoding = replace(skipping, blank_source="decode")
    assert search(toy, skipping, "") == Output((Hypothesis((), 0, 0, cut=False),), rows=0)
    assert search(toy, decoding, "").best.tokens
    assert search(toy, skipping, "1") == search(toy, decoding, "1")

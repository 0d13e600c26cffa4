"""`extract`, on model-written texts."""

import re
from dataclasses import replace
from decimal import Decimal

import pytest

from decoding import InputError
from sweeps.analyze import analyze
from sweeps.metrics.extract import Extractor
from sweeps.metrics.loops import loops
from tests.sweeps.analysis.synthetic import summary_of, sweep_of

ANSWERS = {
    "number": {
        "It costs $1,000.": "1000",
        "3 more, so 1000.0": "1000",
        r"\boxed{1{,}000}": "1000",
        "a loss of -$5": "-5",
        "\u22122.50": "-2.5",
        "10-5": "5",
        "1,2,3": "3",
        "so...5": "5",
        "about .5": "0.5",
        r"\frac{1}{2}": "1/2",
        "1e-3": "0.001",
        "答案是-100。": "-100",
        "No idea.": "",
    },
    "choice": {
        "b": "B",
        " C\n\nQuestion: and now? Answer: D": "C",
        "A cat is no dog, so the answer is **(B)**.": "B",
        "A. is wrong. Answer: D": "D",
        "The answer is A because it rains.": "A",
        "The correct answer is:\n\nC) Rome": "C",
        "B) Vitamin C": "B",
        "I think D fits.": "D",
        r"\boxed{\text{E}}": "E",
        "A dog barks.": "",
        "The answer is Berlin, at 5 °C.": "",
        "Either B or C.": "",
        "Either A or C.": "",
    },
    "boxed": {
        r"\boxed{1} or $\boxed{\dfrac{\pi}{ 2}}$.": r"\frac{\pi}{2}",
        r"\boxed{\frac12}": "1/2",
        r"\boxed{\left\{1, 2\right\}}": r"\{1,2\}",
        r"\boxed{\$1,000.00}": "1000",
        r"\boxed{90^\circ}": "90",
        r"$\boxed 9$": "9",
        r"\boxed{\frac{1}{": "",
        "12": "",
    },
    r"is (\d{1,2})|#### (\w+)": {"is 1, or is 23": "23", "#### x": "x", "none": ""},
    r"\d+": {"1 and 22": "22"},
}


@pytest.mark.parametrize("name", ANSWERS)
def test_answers_are_found_here_and_by_the_source_for_scripts(name):
    script = {"re": re, "Decimal": Decimal}
    exec(Extractor(name).source, script)
    for extract in (Extractor(name), script["extract"]):
        assert {text: extract(text) for text in ANSWERS[name]} == ANSWERS[name]


def scores_of(references, outputs, **keys):
    result = analyze(references=references, outputs={"a": outputs}, seeds=1, **keys)
    return next(iter(result.summaries.values())).cells[0].metrics


@pytest.mark.parametrize(
    ("extract", "references", "outputs"),
    [
        ("number", ["4*3 = 12\n#### 12", "51.0", "7", "8"], ["So 12.", "$51", "-7", "Eight"]),
        ("choice", ["0", "2", "B", "1"], ["A", "The answer is C.", "(A)", "1"]),
        ("choice1", ["1", "3", "B", "2"], ["A", "The answer is C.", "(A)", "Hm"]),
        (
            "boxed",
            ["a\n#### 5", r"\frac 1 2", "x+y", "3"],
            [r"\boxed{5}", r"\boxed{1/2}", r"\boxed{x-y}", "3"],
        ),
        ("is (.*)", ["New York", "It is 5", "a", "b"], ["It is new york.", "is 5", "is c", "b"]),
    ],
)
def test_two_are_right_one_is_wrong_and_one_has_no_answer(extract, references, outputs):
    scores = scores_of(references, outputs, extract=extract)
    assert (scores["exact_match"], scores["unmatched"]) == (50, 1)


def test_signs_count_without_extract():
    references, outputs = ["x", "√2", "x-5", ">5", "Paris"], ["-x", "-√2", "x+5", "<5", "- Paris"]
    assert scores_of(references, outputs, metrics="exact_match")["exact_match"] == 20


def is_long(hypothesis, references, source):
    return len(hypothesis) + 100 * len(references)


is_long.needs_references = False


def test_a_function_without_references_gets_none_and_the_whole_text():
    scores = scores_of(["1", "2"], ["so 1", "so 2"], metrics=[is_long], extract="number")
    assert scores[f"{__name__}:is_long"] == 4


@pytest.mark.parametrize(
    ("extract", "references", "message"),
    [
        ("(", ["1", "2"], "unterminated"),
        ("numbers", ["1", "2"], "must be number, choice"),
        ("number", ["1", "Paris"], "1 of the 2 references, such as 'Paris'"),
        (r"is (\d)", ["1", "One and one.\n#### 2"], "1 of the 2 references"),
        ("choice", ["1", "2"], "choice0 or extract=choice1"),
    ],
)
def test_refusals(extract, references, message):
    with pytest.raises(InputError, match=message):
        scores_of(references, ["1", "2"], extract=extract)


@pytest.mark.parametrize(
    ("reference", "keys", "advice"),
    [
        ("So it is 12.\n#### 12", {}, "worked solutions.*extract=number"),
        (r"So it is $\boxed{12}$.", {"metrics": ["f1"]}, "worked solutions.*extract=boxed"),
        ("12", {}, "extract=number"),
        ("12", {"extract": "boxed"}, "no answer that extract finds"),
    ],
)
def test_advice_names_the_cause(reference, keys, advice):
    result = analyze(references=[reference] * 5, outputs=["So it is 12."] * 5, **keys)
    assert re.search(advice, next(iter(result.summaries.values())).no_recommendation)


@pytest.mark.parametrize(
    ("cut", "ending", "given", "is_ranked"),
    [
        (8, "", [], False),
        (3, "", [], True),  # too few to close the gap
        (8, "", ["max_len"], True),
        (8, " and so on" * 9, [], True),
    ],
)
def test_cells_are_not_ranked_where_the_default_limit_could_decide(cut, ending, given, is_ranked):
    outputs = {"brief": ["1"] * 30 + ["2"] * 10, "long": ["1"] * 26 + [f"2{ending}"] * 14}
    sweep = sweep_of(["1"] * 40, outputs)
    cells = [sweep.cells[0], replace(sweep.cells[1], measures={"cut": cut})]
    sweep = replace(sweep, cells=cells, provenance={"given": given})
    cause = summary_of(sweep, extract="number")["no_recommendation"]
    assert cause is None if is_ranked else "8 of the 40 outputs of long" in cause


def test_loops():
    assert loops("First, 3 jars.\n" + "So he has 3 jars left.\n" * 3 + "So he h")
    assert loops("It is 0." + "3" * 80)
    assert loops("好" * 80 + "\ufffd")
    assert not loops("So he has 3 jars left.\n" * 3 + "The answer is 3.")
    assert not loops("".join(f"Day {day}: he eats one more egg.\n" for day in range(9)))

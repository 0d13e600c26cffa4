import random
import sys

import pytest
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF, TER

from decoding import InputError
from sweeps.analysis import check_options
from sweeps.metrics import load_metrics, ngrams, tokenizer_for
from sweeps.metrics.distinct import DistinctOutputs
from sweeps.metrics.word_splitter import WordSplitter
from sweeps.records.corpus import Corpus
from sweeps.records.options import AnalysisOptions

PIECES = [
    *"aab.,-1(&'ß😀中文",
    "&amp;",
    "<skipped>",
    "ab",
    "AB",
    "3.5",
    *"      ",
    "\t",
    "\xa0",
    "\u2028",
]
CHINESE = ["今天的天气很好，我们去公园。", "他昨天在 Amazon 买了三本书。"]
OTHER_NUMBERS = [
    *[("5", right) for right in ("-5", "−5", "–5", "-$5", ".5", "(-5)")],
    *[("15", right) for right in ("1.5", "1,5", "1/5", "1-5", "1:5", "1^5")],
    ("1e5", "1e-5"),
    ("0.5", "-0.5"),
    ("x=5", "x=-5"),
]
SAME_ANSWERS = [
    ("„Berlin“", "Berlin"),
    ("¿Qué?", "qué"),
    ("don’t", "don't"),
    ("दिल्ली।", "दिल्ली"),
    ("红色。", "红色"),
    ("−1.5.", "-1.5"),
    ("$1,000,000", "1000000"),
    ("1990–95", "1990-95"),
    ("COVID-19", "covid19"),
    (")].", ") ]"),
]


def scores(references, hypotheses, names, langs=None, tokenize=None, lowercase=False):
    corpus = Corpus("test", ["source"] * len(hypotheses), references, langs=langs)
    options = AnalysisOptions(metrics=tuple(names), tokenize=tokenize, lowercase=lowercase)
    tokenizer = tokenizer_for(options, corpus)
    outputs = DistinctOutputs(corpus, [hypotheses, hypotheses[::-1]], tokenizer)
    return {
        metric.name: float(metric.score(metric.statistics(outputs)[:, outputs.of(0)].sum(axis=1)))
        for metric in load_metrics(names, tokenizer)
    }


@pytest.mark.parametrize("seed", range(150))
def test_scores_equal_sacrebleus_on_awkward_text(seed, monkeypatch):
    stream = random.Random(seed)
    monkeypatch.setattr(ngrams, "BLOCK_SYMBOLS", stream.choice([7, 60_000]))
    monkeypatch.setattr("sweeps.metrics.word_splitter.special_script", lambda lines: None)
    count, longest = stream.randint(1, 6), stream.choice([2, 8, 40])
    hypotheses, *references = (
        ["".join(stream.choices(PIECES, k=stream.randint(0, longest))) for _ in range(count)]
        for _ in range(stream.randint(2, 4))
    )
    tokenize = stream.choice(["13a", "13a", "zh", "char", "none"])
    lowercase = seed % 3 == 0
    ours = scores(references, hypotheses, ["chrf++", "ter"], None, tokenize, lowercase)
    theirs = {
        "bleu": BLEU(lowercase, tokenize=tokenize),
        "chrf": CHRF(lowercase=lowercase),
        "chrf++": CHRF(word_order=2, lowercase=lowercase),
        "ter": TER(),
    }
    # A blank reference is absent, unless the sentence has no other.
    rows = [
        [text if text.strip() else None for text in row] for row in zip(*references, strict=True)
    ]
    references = list(zip(*(row if any(row) else ["", *row[1:]] for row in rows), strict=True))
    expected = {name: each.corpus_score(hypotheses, references) for name, each in theirs.items()}
    for name, result in expected.items():
        assert ours[name] == pytest.approx(result.score, abs=1e-9), name
    assert ours["mean_length"] == pytest.approx(expected["bleu"].sys_len / count)


def test_rouge_equals_rouge_scores_in_english_and_reads_other_scripts():
    hypothesis, reference = "The cat_sat on a mat, twice!", "A cat sat on the mat."
    expected = RougeScorer(["rouge1", "rouge2", "rougeL"]).score(reference, hypothesis)
    ours = scores([[reference]], [hypothesis], ["rouge"])
    for name, result in expected.items():
        assert ours[name.lower()] == pytest.approx(100 * result.fmeasure)
    assert scores([["кот спит"]], ["кот ест"], ["rouge1"])["rouge1"] == 50


@pytest.mark.parametrize("langs", ["en-zh", "en-zh_CN", "eng_Latn-zho_Hans"])
def test_the_language_chooses_the_tokenizer(langs):
    hypotheses = [line.replace("天", "日") for line in CHINESE]
    expected = BLEU(trg_lang="zh").corpus_score(hypotheses, [CHINESE]).score
    assert scores([CHINESE], hypotheses, [], langs)["bleu"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("references", "langs", "tokenize", "language"),
    [
        (CHINESE, None, None, "Chinese"),
        (CHINESE, "en-de", None, "Chinese"),
        (CHINESE, "en-zh", "13a", "Chinese"),
        (CHINESE, "en-zh", "none", "Chinese"),
        (["今日は天気がいいですね。"], "en-zh", None, "Japanese"),
        (["오늘은 날씨가 좋습니다."], None, None, "Korean"),
    ],
)
def test_a_tokenizer_that_does_not_fit_is_refused(references, langs, tokenize, language):
    with pytest.raises(InputError, match=f"mostly {language}"):
        WordSplitter(Corpus("test", None, [references], langs=langs), tokenize)


def test_a_varying_number_of_references_is_in_the_signature():
    bleu = BLEU(lowercase=True)
    bleu.corpus_score(["a", "b"], [["a", "b"], ["a", None]])
    tokenizer = WordSplitter(Corpus("test", None, [["a", "b"], ["a", ""]]), lowercase=True)
    assert tokenizer.bleu_signature == str(bleu.get_signature())


@pytest.mark.parametrize(
    "line", ["แมวนอนอยู่บนเก้าอี้ตัวใหญ่", "ຂ້ອຍມັກກິນເຂົ້າໜຽວ", "ខ្ញុំចូលចិត្តអានសៀវភៅ", "ကျွန်တော်ကျောင်းသွားတယ်"]
)
@pytest.mark.parametrize("langs", [None, "en-th"])
def test_scripts_without_spaces_are_split_into_characters(line, langs):
    found = scores([[line]], [line[:-1]], ["ter", "rouge1"], langs)
    assert found["bleu"] == pytest.approx(
        BLEU(tokenize="char").corpus_score([line[:-1]], [[line]]).score
    )
    assert found["ter"] == pytest.approx(100 / len(line)) and found["rouge1"] > 90
    with pytest.raises(InputError, match="no spaces between words"):
        WordSplitter(Corpus("test", None, [[line]], langs=langs), "13a")


def test_a_few_chinese_words_in_german_are_accepted():
    assert WordSplitter(Corpus("test", None, [["Die Stadt 北京 ist sehr groß."]])).name == "13a"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ("blue",)}, "not one of bleu"),
        ({"metrics": ("no_such_module:score",)}, "no module no_such_module"),
        ({"metrics": ("textwrap:dedent",)}, r"\(hypothesis, references, source\)"),
        ({"metrics": ("rouge",)}, "pip install rouge-score"),
        ({"tokenize": "14a"}, "not one of"),
        ({"baseline": "beam_size=7"}, "No cell matches"),
        ({"compare": (("a", "b"),)}, "No cell matches"),
    ],
)
def test_bad_options_are_refused_before_decoding(options, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "rouge_score.rouge_scorer", None)
    with pytest.raises(InputError, match=message):
        check_options(AnalysisOptions(**options), Corpus("t", ["a"], [["b"]]), [("a", {})])


@pytest.mark.parametrize(
    ("output", "references", "exact_match", "f1"),
    [
        ("The  Eiffel Tower.", ["eiffel tower"], 100, 100),
        ("in Paris", ["London", "Paris, France", "Paris"], 0, 200 / 3),
        ("1,000", ["1 000", "1000"], 100, 100),
        ("no no no", ["no way"], 0, 40),
        ("theatre", ["atre"], 0, 0),
        ("", ["Paris", ""], 0, 0),  # a blank reference is a missing one
        ("the", [""], 100, 100),
        ("", ["A"], 0, 0),  # unlike SQuAD, which has no multiple choice
        ("The", ["A"], 0, 0),
        ("(a)", ["A"], 100, 100),
        ("C", ["A, C"], 0, 200 / 3),
        ("a vitamin", ["vitamin A"], 0, 200 / 3),
        *[(wrong, [right], 0, 0) for wrong, right in OTHER_NUMBERS],
        *[(same, [right], 100, 100) for same, right in SAME_ANSWERS],
        ("( (", [") ]"], 0, 0),
        ("", ["?"], 0, 0),
        ("] )", [") ]"], 0, 100),
    ],
)
def test_answers_are_scored_as_in_squad(output, references, exact_match, f1):
    found = scores([[each] for each in references], [output], ["exact_match", "f1"])
    assert (found["exact_match"], found["f1"]) == (exact_match, pytest.approx(f1))


def test_f1_counts_chinese_characters():
    assert scores([["北京大学"]], ["北京"], ["f1"], langs="en-zh")["f1"] == pytest.approx(200 / 3)


def test_a_sign_counts_after_a_chinese_word():
    assert scores([["温度是-5度"]], ["温度是5度"], ["exact_match"])["exact_match"] == 0


def test_other_languages_keep_the_words_that_are_articles_in_english():
    assert scores([["an Bord"]], ["Bord"], ["exact_match"], "en-de")["exact_match"] == 0


@pytest.mark.parametrize(
    ("line", "langs"),
    [
        (CHINESE[0], None),
        ("今日は天気がいいですね。", None),
        ("今日は天気がいいですね。", "en-ja"),
        ("오늘은 날씨가 좋습니다.", "en-ko"),
    ],
)
def test_other_metrics_are_not_refused_over_bleus_tokenizer(line, langs):
    found = scores([[line]], [line[:-1]], ["chrf", "exact_match"], langs)
    assert found["chrf"] == pytest.approx(CHRF().corpus_score([line[:-1]], [[line]]).score)
    assert found["exact_match"] == 100
    with pytest.raises(InputError, match="references are mostly"):
        scores([[line]], [line], ["chrf", "bleu"])

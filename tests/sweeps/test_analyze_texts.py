"""The analyzer given lists of texts, and other toolkits' outputs beside a sweep's cells."""

from dataclasses import replace
from pathlib import Path

import pytest
from sacrebleu import corpus_bleu

from decoding import InputError
from sweeps.analyze import analyze, main
from sweeps.data.seeds import split_seeds
from sweeps.records.options import AnalysisOptions
from sweeps.records.outputs import Replicate, Study
from sweeps.result import Result
from tests.sweeps.analysis.synthetic import grid_of, publish, sentences, spoil, width

REFERENCES = sentences(40)
WORSE, BETTER = spoil(REFERENCES, 0.6), spoil(REFERENCES, 0.02)
QUICK = AnalysisOptions(report=False)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in {"ref": REFERENCES, "worse": WORSE, "better": BETTER}.items():
        Path(name).write_text("\n".join(lines) + "\n")


def widths(references=REFERENCES, seed=0):
    """Width 2 gains much, and width 8 no more."""
    return grid_of(
        references, lambda s: spoil(references, 0.4 / min(width(s), 2), seed), beam_size=[1, 2, 8]
    )


def some_lines(**provenance):
    seed_lines = split_seeds(40, 5, 4)
    lines = sorted(line for seed in seed_lines for line in seed)
    outputs = widths([REFERENCES[line - 1] for line in lines])
    provenance |= outputs.provenance
    return replace(outputs, lines=lines, seed_lines=seed_lines, provenance=provenance)


def bleu(outputs, lines=range(1, 41)):
    own, references = ([texts[line - 1] for line in lines] for texts in (outputs, REFERENCES))
    return pytest.approx(corpus_bleu(own, [references]).score)


def test_lists_give_what_their_files_give():
    found = analyze(references=REFERENCES, outputs={"worse": WORSE, "better": BETTER})
    expected = analyze(ref="ref", hyp=["worse", "better"])
    assert isinstance(found, Result) and found.answer == expected.answer
    for table in ("cells", "seeds", "comparisons"):
        assert found[table].iloc[:, 1:].equals(expected[table].iloc[:, 1:])


@pytest.mark.parametrize(
    ("outputs", "names"),
    [
        (BETTER, ["outputs"]),
        ([WORSE, BETTER], ["outputs[0]", "outputs[1]"]),
        ({"org/a": WORSE, 2: BETTER}, ["org/a", "2"]),
    ],
)
def test_outputs_are_one_list_or_several(outputs, names):
    table = analyze(ref="ref", outputs=outputs).table
    assert list(table.name) == names and table.bleu.iloc[-1] == bleu(BETTER)


def test_sources_documents_and_further_references_are_lists_too():
    references, docs = list(zip(REFERENCES, WORSE, strict=True)), [n // 4 for n in range(40)]
    result = analyze(references=references, outputs=WORSE, sources=BETTER, docs=docs)
    (summary,) = result.summaries.values()
    assert result.table.bleu[0] == pytest.approx(100)
    assert (summary.units.count, summary.by_source_length.measure) == (10, "source words")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"references": REFERENCES, "outputs": ["worse", "better"]}, "outputs has 2"),
        ({"ref": "ref", "hyp": WORSE}, "Cannot read"),
        ({"references": "ref", "outputs": WORSE}, "must be a list"),
        ({"references": REFERENCES, "outputs": {"a": WORSE, "b": None}}, "b must be a list"),
        ({"references": ["a", "b"], "outputs": [["a", "b"], ["c", "d"]]}, "by system or by input"),
        ({"ref": "ref", "hyp": "worse", "src": "ref", "sources": WORSE}, "one list"),
        ({"ref": "ref", "hypotheses": WORSE}, "no option hypotheses"),
    ],
)
def test_texts_and_paths_are_never_taken_for_each_other(given, message):
    with pytest.raises(InputError, match=message):
        analyze(**given)


@pytest.mark.parametrize("ref", [(), "ref"])
def test_files_beside_a_sweep_change_neither_its_costs_nor_its_choice(ref):
    publish(widths(), replace(QUICK, baseline="beam_size=8"), Path("o"))
    alone, result = analyze("o"), analyze("o", hyp=["worse", "better"], ref=ref)
    table = result.table
    assert list(table.name[3:]) == ["worse", "better"] and table.bleu[4] == bleu(BETTER)
    assert list(table.cost[:3]) == [1, 2, 8] and table.cost[3:].isna().all()
    assert result.use == alone.use and set(result["comparisons"].baseline) == {"beam_size=8"}
    last = result.answer.splitlines()[-1]
    assert "better" in last and f"{table.bleu[4] - table.bleu[2]:+.2f}" in last


def test_files_are_cut_to_the_lines_that_the_sweep_decoded():
    publish(outputs := some_lines(test_lines=40), QUICK, Path("o"))
    assert analyze("o", outputs=BETTER).table.bleu[3] == bleu(BETTER, outputs.lines)
    with pytest.raises(InputError, match="40 lines but outputs has 20"):  # as many as it decoded
        analyze("o", outputs=BETTER[:20])


def test_a_folder_that_lacks_its_test_sets_size_needs_the_references():
    publish(outputs := some_lines(), QUICK, Path("o"))
    with pytest.raises(InputError, match="--ref"):
        analyze("o", hyp="better")
    assert analyze("o", hyp="better", ref="ref").table.bleu[3] == bleu(BETTER, outputs.lines)


def test_files_go_only_with_their_own_test_set():
    publish(widths(), QUICK, Path("o"))
    publish(widths(sentences(40, seed=1)), QUICK, Path("other"))
    with pytest.raises(InputError, match="different sentences"):
        analyze("o", "other", hyp="better")
    found = analyze("o", "other", hyp="better", ref="ref").test_sets.values()
    assert [len(each.table) for each in found] == [4, 3]
    with pytest.raises(InputError, match="only some of the test sets"):
        analyze("o", "other", hyp="better", ref="ref", average_over="data")


@pytest.mark.slow
def test_a_file_beside_a_study_is_saved_and_read_again():
    study = Study([Replicate(f"m{n}", f"m{n}", f"m{n}", "", widths(seed=n)) for n in range(3)])
    publish(study, QUICK, Path("o"))
    main(["o", "--hyp", "better", "--out", "both"])
    again = analyze("both")
    assert list(again.table.bleu) == [*analyze("o").table.bleu, bleu(BETTER)]
    assert again.answer == analyze("o", hyp="better").answer
    assert "better" in Path("both/report.html").read_text("utf-8")

"""`decoder=` and `extra.NAME`, through the Python call and the command."""

import itertools
import shlex
import time
from functools import partial
from pathlib import Path

import pytest
import yaml

from sweeps import InputError, sweep
from sweeps.cli.hydra_app import main
from sweeps.folder import read_summary

WORDS = ["one", "two", "three", "four", "five", "six"]
TEXTS = [" ".join(words) for words in itertools.islice(itertools.permutations(WORDS), 40)]
QUIET = {"tracking": False, "report": False, "workers": 1}
calls = []


def first_words(inputs, keep=3, **others):
    calls.append((inputs, {"keep": keep, **others}))
    return [" ".join(text.split()[:keep]) for text in inputs]


first_words.fingerprint = "1"
NAME = f"{__name__}:first_words"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("texts.txt").write_text("\n".join(TEXTS))
    calls.clear()


def run(grid=None, **keys):
    usual = {"decoder": first_words, "sources": TEXTS, "references": TEXTS, "cost": "work"}
    return sweep(grid, **QUIET | usual | keys)


def command(line):
    main(shlex.split(f"tracking=false report=false workers=1 {line}"))


def outputs(result, cell=0):
    [summary] = result.summaries.values()
    return (result.folder / summary.cells[cell].hypotheses).read_text().splitlines()


@pytest.mark.slow
def test_extra_is_swept_like_any_key():
    result = run({"extra.keep": [4, 5, 6]}, extra={"mark": [1]}, baseline={"extra.keep": 5})
    [summary] = result.summaries.values()
    assert summary.baseline == "extra.keep=5" and list(result.table["extra.keep"]) == [4, 5, 6]
    assert result.use == {"extra.keep": 6, "extra.mark": [1]}
    assert "extra.keep above 6" in result.answer
    calls.clear()
    assert outputs(run(**result.use)) == TEXTS and not calls


def test_it_is_passed_only_the_keys_that_were_given():
    run(beam_size=5, lm_weight=1, max_len=None, langs="en-de", **{"extra.flag": True})
    assert calls[0][1] == {"keep": 3, "beam_size": 5, "lm_weight": 1, "max_len": None, "flag": True}


@pytest.mark.slow
def test_values_that_python_takes_for_equal_are_other_searches():
    for value in (1, 1.0, True):
        run(extra={"x": value})
    assert {repr(keys["x"]) for _, keys in calls} == {"1", "1.0", "True"}


def test_inputs_come_in_their_prompt():
    Path("chat.yaml").write_text("- {role: user, content: 'On {topic}: {source}'}")
    seen = []

    def decoder(inputs):
        seen.extend(inputs)
        return ["text"] * len(inputs)

    run({"prompt": ["Say {source}", "chat.yaml"]}, decoder=decoder, columns={"topic": ["x"] * 40})
    assert f"Say {TEXTS[0]}" in seen
    assert [{"role": "user", "content": f"On x: {TEXTS[0]}"}] in seen


def test_recordings_are_passed_by_path_and_stored_by_content():
    paths = [Path(f"{number}.m4a") for number in range(5)]  # a format that only it can read
    for path, text in zip(paths, TEXTS, strict=False):
        path.write_text(text)

    def decoder(files, langs):
        calls.extend(files)
        return (f"{Path(file).read_text()} {langs}" for file in files)

    decoder.fingerprint = "1"
    again = partial(run, decoder=decoder, sources=paths, references=TEXTS[:5], langs="en")
    assert again(normalizer="none").table["wer"][0] == pytest.approx(100 / 6)
    calls.clear()
    paths[2].write_text("changed")
    assert outputs(again())[2] == "changed en" and len(calls) == 1
    assert outputs(again(langs="de"))[2] == "changed de"


@pytest.mark.parametrize(
    ("first", "second", "is_reused"), [(1, 1, True), (1, 2, False), (None, None, False)]
)
def test_outputs_are_reused_only_under_the_same_fingerprint(first, second, is_reused):
    decoder = partial(first_words)
    for decoder.fingerprint in (first, second):
        calls.clear()
        run(decoder=decoder)
    assert bool(calls) != is_reused


def failing_after(count):
    def decoder(inputs, keep=3):
        if sum(len(each) for each, _ in calls) >= count:
            raise RuntimeError("out of memory")
        return first_words(inputs, keep)

    return decoder


def test_a_failure_is_explained_and_the_store_keeps_what_was_finished():
    broken, mended = failing_after(10), failing_after(1_000)
    broken.fingerprint = mended.fingerprint = "1"
    with pytest.raises(InputError, match=r"out of memory.* at test_function.py:\d+"):
        run(decoder=broken)
    run(decoder=mended)
    assert sorted(text for inputs, _ in calls for text in inputs) == sorted(TEXTS)


def test_without_a_fingerprint_what_was_finished_is_analysed():
    with pytest.raises(InputError, match="out of memory"):
        run({"extra.keep": [2, 6]}, decoder=failing_after(30), out="cut")
    summary = read_summary(Path("cut"))
    assert not summary.complete and len(summary.lines) == 15


@pytest.mark.parametrize(
    ("decoder", "keys", "message"),
    [
        (lambda inputs: inputs * 2, {}, "returned 2 outputs"),
        (lambda inputs: "x", {}, "returned 'x'"),
        (lambda inputs: set(inputs), {}, "a list with one output"),
        (lambda inputs: [None], {}, "must be a text"),
        (lambda inputs: [[]], {}, "must be a text"),
        (lambda inputs: [[("text", -1.0)]], {}, "must be a text"),
        (lambda inputs: [["a", "b"]], {"strategy": "vote", "samples": 3}, "2 candidates"),
        (lambda inputs: inputs, {"n_best": 3}, "1 candidate"),
        (lambda inputs: inputs, {"beam_size": 2}, "does not take beam_size"),
        (lambda inputs: inputs, {"strategy": "greedy"}, "does not take strategy"),
        (lambda inputs, size: inputs, {"extra.sise": 2}, "does not take sise"),
        (lambda inputs, size: inputs, {}, "size"),
        (first_words, {"model": "gpt2"}, "extra.model=gpt2"),
        (first_words, {"precision": "int8"}, "extra.precision=int8"),
        (first_words, {"samples": 4}, "strategy=sample"),
        (first_words, {"strategy": "vote", "candidates": "beams"}, "beam_size"),
        (first_words, {"beam_size": 1, "extra.beam_size": 2}, "would replace"),
        (first_words, {"extra.x": object()}, "must hold only"),
        (first_words, {"extra.x.y": 1}, "cannot hold"),
        ("first_words", {}, "module:function"),
        (None, {"extra.x": 1}, "decoder="),
    ],
)
def test_bad_input_is_refused(decoder, keys, message):
    with pytest.raises(InputError, match=message):
        run(decoder=decoder, **keys)
    assert not calls


@pytest.mark.slow
def test_the_sweep_chooses_among_its_candidates():
    def decoder(inputs, samples):
        calls.append(samples)
        return [["wrong", text, text, "wrong again"][:samples] for text in inputs]

    grid = {"strategy": ["sample", "vote", "mbr"], "samples": [1, 4]}
    result = run(grid, decoder=decoder, metrics=["exact_match"], baseline="strategy=vote samples=1")
    assert list(result.table["exact_match"]) == [0, 50, 0, 100, 0, 100]
    assert set(calls) == {4} and result.use == {"strategy": "vote", "samples": 4}


def test_a_list_of_beams_may_be_short():
    def decoder(inputs, beam_size):
        return [("wrong", text, text) for text in inputs]

    assert outputs(run(decoder=decoder, strategy="mbr", candidates="beams", beam_size=8)) == TEXTS


@pytest.mark.slow
def test_every_cell_is_timed():
    result = run({"extra.keep": [4, 5, 6]}, cost="auto")
    [summary] = result.summaries.values()
    assert all(cell.measures["seconds_in_batches"] > 0 for cell in summary.cells)


@pytest.mark.slow
def test_races_time_limits_studies_and_dry_runs(monkeypatch):
    assert not run({"extra.keep": [4, 6]}, dry_run=True).summaries and not Path("results").exists()

    many = [f"{text} {number}" for number in range(5) for text in TEXTS]
    raced = run({"extra.keep": [7, 1]}, sources=many, references=many, race=True, store=None)
    assert [cell.name for cell in read_summary(raced.folder).dropped] == ["extra.keep=1"]

    study = run({"extra.keep": [4, 6], "sampling_seed": [0, 1]}, strategy="sample")
    assert len(read_summary(study.folder).replicates) == 2 and study.use["extra.keep"] == 6

    monkeypatch.setattr(time, "monotonic", lambda: len(calls))
    calls.clear()
    assert 0 < len(outputs(run(time_limit=1, store=None))) < len(TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "grid",
    [
        "extra.keep=4,6 extra.x=0.5,1.0",
        "'cells=[{extra.keep:4,extra.x:0.5},{extra:{keep:6}}]'",
        "beam_size=4,6 'extra.keep=${beam_size}'",
    ],
)
def test_a_folders_config_and_the_answer_repeat_it(grid, capsys):
    usual = f"decoder={NAME} src=texts.txt ref=texts.txt cost=work"
    command(f"{usual} {grid} 'extra.words=[Zürich,2]' extra.code=\"'7'\" out=first")
    assert calls[0][1].items() >= {"keep": 4, "words": ["Zürich", 2], "code": "7"}.items()
    use = capsys.readouterr().out.partition("\nUse ")[2].splitlines()[0]
    config = Path("first/config.yaml").read_text()
    assert "alpha" not in yaml.safe_load(config)
    Path("again.yaml").write_text(config)
    calls.clear()
    command("-cd . -cn again out=again")
    command(f"{usual} {use}")
    assert not calls
    first, again = (read_summary(Path(name)).cells for name in ("first", "again"))
    assert [cell.settings for cell in first] == [cell.settings for cell in again]

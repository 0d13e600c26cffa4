import json
import shutil
from array import array
from dataclasses import replace
from pathlib import Path

import pytest

import decoding
from decoding import resolve
from decoding.models import huggingface
from sweeps.cli.hydra_app import main
from sweeps.folder import read_folder
from sweeps.run.measures import distinct_share
from sweeps.store.output_table import StoredHypothesis
from tests.decoding.models.tiny import save_tiny_model


def texts(outputs):
    return {cell.name: cell.hypotheses for cell in outputs.cells}


def change_models(monkeypatch, change):
    load = decoding.load_model
    monkeypatch.setattr(decoding, "load_model", lambda *a, **k: change(load(*a, **k)), False)
    monkeypatch.setattr("sweeps.store.input_keys.surroundings", lambda: "our code has changed")


def test_a_sweep_gives_the_librarys_outputs(sweep, sources, tiny_model, capsys):
    outputs = sweep("beam_size=1,3 alpha=0,2")
    model = decoding.load_model(tiny_model)
    for cell in outputs.cells:
        alone = decoding.decode(model, sources, [cell.search])
        assert cell.hypotheses == alone.texts[0]
        assert cell.measures["rows_alone"] == alone.model_rows
        assert cell.measures["cut"] == sum(output.best.cut for output in alone.outputs[0])
    assert [cell.same_as for cell in outputs.cells] == [None, "beam_size=1 alpha=0", None, None]
    assert outputs.provenance["models"][0]["fingerprint"] == model.fingerprint
    assert model.description in capsys.readouterr().out


def test_empty_sources_with_a_reference_are_counted(sweep, capsys):
    Path("t.tsv").write_text("id\tsrc\tref\n1\ta b\tc d\n2\t\te f\n3\t\t\n4\tg h\ti j")
    sweep("src=t.tsv ref=t.tsv dry_run=true", read=False)
    assert "4 sentences to decode; 1 empty source with a reference" in capsys.readouterr().out


def test_only_what_is_new_is_decoded(sweep):
    first = sweep("beam_size=1,2 sentences=3")
    again = sweep("beam_size=1,2 sentences=3 metrics=[bleu]")
    assert (texts(again), again.model_rows) == (texts(first), 0)
    assert sweep("beam_size=1,2 sentences=3 reuse=false").model_rows == first.model_rows

    wider = sweep("beam_size=1,2,4 sentences=3")
    assert wider.model_rows == wider.cells[2].measures["rows_alone"]
    longer = sweep("beam_size=1,2,4 sentences=3 seeds=3")
    afresh = sweep("beam_size=1,2,4 sentences=3 seeds=3 store=null")
    old = sweep("beam_size=1,2,4 sentences=3 store=null")
    assert longer.model_rows == afresh.model_rows - old.model_rows
    assert longer.cells == afresh.cells


def test_whatever_can_change_an_output_misses_the_store(sweep, monkeypatch):
    save_tiny_model("model")
    sweep("model=model")
    assert sweep("model=model prompt=Say:{source}").model_rows > 0
    assert sweep("model=model precision=bf16").model_rows > 0
    shutil.copytree("model", "copy")
    assert sweep("model=copy").model_rows == 0
    save_tiny_model("model", seed=1)
    assert sweep("model=model").model_rows > 0
    change_models(monkeypatch, lambda m: replace(m, rules=replace(m.rules, forced_first=(5,))))
    assert sweep("model=model").model_rows > 0


def test_a_model_without_a_fingerprint_is_never_reused(sweep, monkeypatch):
    change_models(monkeypatch, lambda model: replace(model, fingerprint=None))
    assert sweep().model_rows == sweep().model_rows > 0


def test_an_interrupted_sweep_resumes(sweep, monkeypatch, capsys):
    decode_sources = decoding.decode_sources

    def interrupted(*arguments, **options):
        for count, finished in enumerate(decode_sources(*arguments, **options)):
            if count == 5:
                raise KeyboardInterrupt
            yield finished

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(decoding, "decode_sources", interrupted, False)
        sweep("strategy=beam,sample")
    resumed = sweep("strategy=beam,sample")
    assert "10 of 24 outputs come from the store" in capsys.readouterr().out
    assert resumed.cells == sweep("strategy=beam,sample store=null").cells


def test_a_dry_run_writes_nothing_and_counts_what_is_stored(sweep, capsys):
    sweep("dry_run=true", read=False)
    assert sorted(path.name for path in Path().iterdir()) == ["ref.txt", "src.txt"]
    sweep("beam_size=1")
    sweep("beam_size=1,2 alpha=0,1 dry_run=true", read=False)
    printed = capsys.readouterr().out
    assert "beam_size=1 alpha=0  12 of 12 sentences stored" in printed
    assert "beam_size=1 alpha=1  same search as beam_size=1 alpha=0" in printed
    assert "cells 4, distinct searches 3, sentences 12, outputs to decode 24" in printed


def test_n_best_scores_are_normalized_for_each_cell(sweep, sources, tiny_model):
    outputs = sweep("strategy=sample n_best=3 alpha=0,1 out=out")  # one search, two scales
    model = decoding.load_model(tiny_model)
    paths = sorted(Path("out/hypotheses").glob("*.nbest.jsonl"))
    for cell, path in zip(outputs.cells, paths, strict=True):
        written = [json.loads(line) for line in path.read_text().splitlines()]
        (expected,) = decoding.decode(model, sources, [cell.search]).outputs
        assert [(w["line"], w["text"], w["score"], w["normalized"]) for w in written] == [
            (line, one.text, pytest.approx(one.score, 1e-4), pytest.approx(one.normalized, 1e-4))
            for line, output in enumerate(expected, 1)
            for one in output.n_best
        ]
        assert 0 < cell.measures["distinct_ngrams"] <= 1


def test_distinct_share():
    def candidates(*rows):
        return [StoredHypothesis(array("i", row), 0, False, "") for row in rows]

    assert distinct_share(candidates([1, 2], [1, 3])) == 5 / 6
    assert distinct_share(candidates([1, 2], [1, 2])) == 1 / 2


def test_search_errors_are_counted_against_proved_optima(sweep, sources, tiny_model):
    greedy, exact = sweep("strategy=greedy,exact max_len=4").cells
    model = decoding.load_model(tiny_model)
    found, best = decoding.decode(model, sources, [greedy.search, exact.search]).outputs
    errors = [
        one.best.normalized < optimum.best.normalized - 1e-4
        for one, optimum in zip(found, best, strict=True)
        if optimum.proved
    ]
    assert exact.measures["proved_share"] == len(errors) / len(sources)
    assert greedy.measures["search_error_rate"] == sum(errors) / len(errors) > 0
    assert exact.measures["search_error_rate"] == 0


def test_repeated_sources_and_line_breaks_keep_their_lines(sweep, monkeypatch):
    def breaking(model):
        model.tokenizer.decode = lambda outputs: ["a\r\nb\u2028c\n"] * len(outputs)
        return model

    change_models(monkeypatch, breaking)
    Path("src.txt").write_text("A dog.\n\n" * 6)
    assert sweep("out=broken").cells[0].hypotheses == ["a\r\nb\u2028c\n"] * 12
    assert next(Path("broken/hypotheses").glob("*.txt")).read_text() == "a b c\n" * 12


def test_skipping_blank_sources_reuses_the_outputs_of_the_others(sweep):
    Path("src.txt").write_text("A dog.\n\n" * 5 + "A dog.\nBerlin.")
    (decoded,) = sweep("preset=ctranslate2 blank_source=decode").cells
    both = sweep("preset=ctranslate2 blank_source=decode,skip")
    skipped = both.cells[1]
    assert (both.model_rows, skipped.same_as) == (0, None)
    assert both.cells[0].hypotheses == decoded.hypotheses and decoded.hypotheses[1]
    blanks = range(1, 10, 2)
    assert skipped.hypotheses == [
        "" if line in blanks else text for line, text in enumerate(decoded.hypotheses)
    ]
    assert skipped.measures["rows_alone"] < decoded.measures["rows_alone"]


def test_a_long_source_is_named_by_its_line_in_the_test_set(sweep, sources, capsys):
    line = sweep("sentences=2").lines[-1]
    assert line > 4
    Path("src.txt").write_text("\n".join([*sources[: line - 1], "dog " * 3_000, *sources[line:]]))
    with pytest.raises(SystemExit):
        sweep("sentences=2")
    assert f"Line {line} of src.txt has" in capsys.readouterr().err
    assert sweep("sentences=2 truncate=true").cells[0].measures["truncated"] == 1


def test_a_bad_second_model_is_refused_before_any_decoding(sweep, tiny_model, monkeypatch):
    monkeypatch.setattr(decoding, "decode_sources", None, False)
    for models in (f"{tiny_model},./absent", f"./absent,{tiny_model}"):
        with pytest.raises(SystemExit):
            sweep(f"model={models} out=out")
    assert not Path("out").exists()


def test_the_checkpoints_settings_apply_unless_overridden(sweep):
    save_tiny_model("model", generation={"no_repeat_ngram_size": 2})
    expected = resolve("transformers", no_repeat_ngram_size=2, max_len=8)
    assert sweep("model=model").cells[0].search == expected
    assert sweep("model=model no_repeat_ngram_size=0").cells[0].search.no_repeat_ngram_size == 0


def test_a_repeat_from_the_saved_config_names_no_more_keys(sweep, capsys):
    def answer():
        return next(line for line in capsys.readouterr().out.split("\n") if line[:7] == "Search:")

    sweep("beam_size=1,2 min_len=2 out=first")
    first = answer()
    assert "width_one" not in repeated("first").provenance["given"]
    assert answer() == first


def test_each_test_set_has_a_subfolder(sweep, sources):
    Path("other.txt").write_text("\n".join(source.lower() for source in sources))
    sweep("src=src.txt,other.txt beam_size=1,2 out=out", read=False)
    assert read_folder("out/src=src.txt").corpus.sources == sources
    assert texts(read_folder("out/src=other.txt")) == texts(sweep("src=other.txt beam_size=1,2"))


def repeated(folder):
    shutil.copy(f"{folder}/config.yaml", "again.yaml")
    main(["-cd", ".", "-cn", "again", "out=again", "tracking=false", "workers=1"])
    return read_folder("again")


@pytest.mark.parametrize(
    "line",
    [
        "preset=none,ctranslate2 alpha=0,1.5 prompt=É:{source},B:{source}",
        "beam_size=1,2",
        "beam_size=1,2 penalty=reward",
        "preset=auto,transformers",
        "beam_size=2,3 n_best=${beam_size} prompt=${alpha}\\\\${:{source}",
        "prompt=${a}:{source},\\\\${:{source}",
    ],
)
def test_the_resolved_config_repeats_the_sweep(sweep, line):
    assert sweep(f"{line} out=first").cells == repeated("first").cells


def test_each_model_gets_its_own_toolkits_rules(sweep, tiny_model, monkeypatch):
    load = decoding.load_model
    monkeypatch.setattr(
        decoding, "load_model", lambda name, **k: replace(load(tiny_model, **k), preset=name), False
    )
    Path("src.txt").write_text("A dog.\n" * 12)
    line = "model=torchlingo,transformers src=src.txt ref=ref.txt tracking=false report=false"
    main([*line.split(), "beam_size=1", "baseline=preset=transformers", "out=first"])
    cells = read_folder("first").cells
    assert [cell.settings["preset"] for cell in cells] == ["torchlingo", "transformers"]
    assert [cell.search for cell in cells] == [
        resolve(name, beam_size=1) for name in ("torchlingo", "transformers")
    ]
    assert repeated("first").cells == cells


def test_prompts_share_the_weights_and_precisions_do_not(sweep, monkeypatch):
    opened, open_network = [], huggingface.open_network

    def counting(checkpoint, frame, options):
        opened.append(options.precision)
        return open_network(checkpoint, frame, options)

    monkeypatch.setattr(huggingface, "open_network", counting)
    together = sweep("prompt=a{source},bcd{source} reuse=false")
    assert opened == ["fp32"]
    alone = sweep("prompt=bcd{source} reuse=false")
    assert together.cells[1].hypotheses == alone.cells[0].hypotheses != together.cells[0].hypotheses
    sweep("precision=fp32,bf16")
    assert "bf16" in opened


def test_unknown_languages_stay_unknown(sweep):
    assert sweep().cells[0].settings["langs"] is None


def test_what_was_read_is_shown_briefly_and_as_text(sweep, sources, capsys):
    Path("ref.txt").write_text("\n".join(["Ein \x1b[2J[red]Hund.", *sources[1:]]))
    prompts = ",".join(f"{'É.' * count}:{{source}}" for count in (80, 1, 2, 3, 4, 5))
    sweep(f"prompt={prompts} langs=en-de", read=False)
    model, test_set, langs, *inputs, more, reference = (
        capsys.readouterr().out.partition("\n\n")[0].splitlines()
    )
    assert "tiny" in model and "src.txt" in test_set and langs.endswith("en-de")
    assert len(inputs) == 4 and all(sources[0] in line and len(line) < 330 for line in inputs)
    assert more.strip() == "and 2 more inputs"
    assert reference == "Reference: Ein \ufffd[2J[red]Hund."


def test_sweeps_in_one_second_get_their_own_folders(sweep, monkeypatch):
    monkeypatch.setattr("sweeps.run.destination.time.strftime", lambda *_: "now")
    for width in (1, 2):
        sweep(f"out=null beam_size={width}", read=False)
    assert read_folder("results/now").cells[0].search.beam_size == 1
    assert read_folder("results/now_2").cells[0].search.beam_size == 2


def test_a_used_folder_loses_nothing(sweep, capsys):
    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    first = sweep("beam_size=1,2 out=out report=true")
    written = {path.name for path in Path("out").iterdir()} - {"notes.txt"}
    sweep("beam_size=1,2 out=out report=true")
    assert not Path("out/earlier").exists()

    sweep("beam_size=3,4 out=out")
    assert "now in out/earlier" in capsys.readouterr().out
    assert {path.name for path in Path("out/earlier").iterdir()} == written
    assert read_folder("out/earlier").cells == first.cells
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["out", "out/config.yaml", "out/summary.json", "out/hypotheses/a"])
def test_a_users_file_in_the_way_is_refused(sweep, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("{}")
    with pytest.raises(SystemExit):
        sweep("out=out")
    assert Path(name).read_text() == "{}"

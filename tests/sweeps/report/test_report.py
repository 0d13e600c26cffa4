import csv
import html
from dataclasses import replace
from xml.etree import ElementTree

import lxml.html
import pytest
from markdown_it import MarkdownIt

from decoding import resolve
from sweeps.options import AnalysisOptions
from sweeps.publish import publish
from sweeps.records import CellOutputs
from sweeps.report.page import mark_differences
from sweeps.report.toolkits import toolkit_call
from tests.sweeps.analysis.synthetic import grid_of, sentences, spoil, sweep_of, width

REFERENCES = sentences(120)
HOSTILE = ["<script>alert(1)</script>", "=1+1", "[red]", "${x} $\\y$", "50% & _", "a|b\x1b[2J"]


def outputs_for(search):
    return spoil(REFERENCES, 0.2 + 0.2 / width(search) + abs(search.alpha - 1) / 10)


def closing_text(outputs, capsys, **options):
    publish(outputs, AnalysisOptions(**options), None)
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= 100
    return " ".join(text.split()), len(text.splitlines())


def test_the_closing_text_states_what_it_holds_for(capsys):
    text, _ = closing_text(grid_of(REFERENCES, outputs_for, beam_size=[1, 2, 5]), capsys)
    for expected in ("toy", "120 sentences", "penalty=gnmt", "tune under preset=transformers"):
        assert expected in text
    for expected in ("4 degrees of freedom", "beam_size=2 to beam_size=5", "Best: beam_size=5"):
        assert expected in text


def test_250_cells_stay_readable(capsys):
    alphas = [step / 4 for step in range(10)]
    rules = ["stay", "retire", "shrink", "refill", "collect"]
    outputs = grid_of(
        REFERENCES, outputs_for, beam_size=[1, 2, 3, 5, 10], alpha=alphas, finished=rules
    )
    text, lines = closing_text(outputs, capsys)
    assert lines < 90 and "all 250 cells" in text


def test_the_alpha_question_is_answered(capsys):
    axes = {"normalize": ["final", "pruning"], "finished": ["stay", "retire"]}
    text, _ = closing_text(grid_of(REFERENCES, outputs_for, alpha=[0, 0.6, 1], **axes), capsys)
    assert "normalize cannot matter under finished=retire" in text
    assert "0.6/final/retire = 0.6/pruning/retire;" in text
    stay, retire = text.split("Under finished=")[1:]
    assert "strength matters" in stay and "does not depend on placement" in stay
    assert "Going from alpha 0.6 to 1 gives +" in retire and "Placement cannot matter" in retire


def test_a_small_sweep_with_one_seed_says_so(capsys):
    few = REFERENCES[:8]
    text, _ = closing_text(grid_of(few, lambda _: few, seeds=1, beam_size=[1, 5]), capsys)
    assert "too small to decide" in text and "Best:" not in text
    assert "One seed has no standard error" in text and "±" not in text


def test_search_diagnostics_are_shown(capsys):
    measures = {"search_error_rate": 0.125, "proved_share": 0.5, "distinct_ngrams": 0.25}
    cells = [CellOutputs("a", {}, REFERENCES, measures=measures), CellOutputs("b", {}, REFERENCES)]
    assert "a 12.5% 50.0% 25.0%" in closing_text(sweep_of(REFERENCES, cells), capsys)[0]


@pytest.mark.parametrize("cells", [1, 2])
def test_one_empty_sentence_still_makes_a_report(tmp_path, cells):
    outputs = grid_of(["word"], lambda _: [""], seeds=1, beam_size=[1, 2][:cells])
    publish(outputs, AnalysisOptions(), tmp_path)
    assert "nan" not in (tmp_path / "tables/cells.csv").read_text()
    assert (tmp_path / "report.html").exists()


def test_text_stays_text_in_every_output(tmp_path, capsys):
    references = [f"{text} und so weiter" for text in HOSTILE]
    cells = [
        CellOutputs(
            text,
            {"prompt": text, "size": i % 2},
            spoil(references, 0.3, seed=i) if i else HOSTILE,
            measures={"rows_alone": i + 1},
        )
        for i, text in enumerate(HOSTILE)
    ]
    outputs = sweep_of(references, cells, axes=["prompt", "size"])
    outputs = replace(outputs, corpus=replace(outputs.corpus, name=HOSTILE[0], sources=HOSTILE))
    publish(outputs, AnalysisOptions(), tmp_path)

    printed = capsys.readouterr().out
    assert all(text in printed for text in HOSTILE[:5]) and "\x1b" not in printed

    page = lxml.html.parse(tmp_path / "report.html").getroot()
    assert not page.xpath("//script | //link | //*[@src]")
    assert set(HOSTILE[:5]) <= {each.text_content() for each in page.xpath("//dd")}
    figures = [each.get("id") for each in page.xpath("//figure")]
    assert figures == ["axis-prompt", "axis-size", "heat-map", "cost", "source-length"]
    for name in figures:
        assert (tmp_path / f"plots/{name}.pdf").read_bytes().startswith(b"%PDF")
    labels = set(ElementTree.parse(tmp_path / "plots/axis-prompt.svg").getroot().itertext())
    assert set(HOSTILE[1:5]) <= labels

    with (tmp_path / "tables/cells.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)][:2] == [HOSTILE[0], "'=1+1"]
    latex = (tmp_path / "tables/cells.tex").read_text()
    for escaped in (r"50\% \& \_", r"\$\{x\} \$\textbackslash{}y\$", "{[}red{]}"):
        assert escaped in latex

    rendered = MarkdownIt().enable("table").render((tmp_path / "tables/cells.md").read_text())
    assert all(f">{html.escape(text)}</td>" in rendered for text in HOSTILE[:5])


def test_only_the_differences_are_marked():
    before, after = mark_differences("the old cat sat", "the cat sat down", by_character=False)
    assert [text for text, differs in before if differs] == ["old"]
    assert [text for text, differs in after if differs] == ["down"]
    assert "".join(text for text, _ in after).strip() == "the cat sat down"


def call_for(preset, **keys):
    return toolkit_call(CellOutputs("it", vars(resolve(preset, **keys)) | {"preset": preset}, []))


@pytest.mark.parametrize(
    ("preset", "keys", "arguments"),
    [
        (
            "transformers",
            {"stop": "safe"},
            "num_beams=5, length_penalty=0.6, early_stopping='never'",
        ),
        ("transformers", {"beam_size": 1, "max_len": 50}, "num_beams=1, max_new_tokens=50"),
        ("transformers", {"strategy": "sample", "top_k": 9}, "temperature=1.0, top_k=9"),
        ("ctranslate2", {"max_len": 50}, "max_decoding_length=50, min_decoding_length=1"),
        ("ctranslate2", {}, "max_decoding_length=int(3 * source_length) + 10"),
        ("torchlingo", {"alpha": 1}, "(model, src, beam_size=5, alpha=1.0, max_len=100)"),
    ],
)
def test_a_preset_gives_its_toolkits_call(preset, keys, arguments):
    introduction, call = call_for(preset, **keys)
    assert introduction == f"it in {preset}" and arguments in call


def test_what_a_toolkit_cannot_do_is_named():
    assert "no argument for finished=stay" in call_for("transformers", finished="stay")[0]
    assert call_for("textbook") is None and call_for(None) is None


def test_models_in_one_folder_go_by_their_own_names(capsys):
    grid = grid_of(REFERENCES, outputs_for, beam_size=[1, 2])
    cells = [
        replace(cell, name=f"model={path} {cell.name}", settings=cell.settings | {"model": path})
        for path in ("/checkpoints/en-de/small", "/checkpoints/en-de/smaller")
        for cell in grid.cells
    ]
    text, _ = closing_text(replace(grid, cells=cells, axes=["model", "beam_size"]), capsys)
    assert " small/1 " in text and " smaller/2 " in text

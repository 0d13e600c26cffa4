import csv
import html
from dataclasses import replace
from xml.etree import ElementTree

import lxml.html
import pytest
from markdown_it import MarkdownIt

from sweeps.options import AnalysisOptions
from sweeps.publish import publish
from sweeps.records import CellOutputs
from sweeps.report.page import mark_differences
from tests.sweeps.analysis.synthetic import grid_of, spoil, sweep_of

HOSTILE = ["<script>alert(1)</script>", "=1+1", "[red]", "${x} $\\y$", "50% & _", "a|b\x1b[2J"]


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
    assert all(text[:10] in printed for text in HOSTILE[:5]) and "\x1b" not in printed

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

import csv
import html
import itertools
import json
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import lxml.html
import pytest
from markdown_it import MarkdownIt

import sweeps.report
from benchmarks.report_size import made_up_sweep
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analysis.summarize import summarize
from sweeps.analyze import main
from sweeps.folder import read_summary
from sweeps.metrics import LENGTH
from sweeps.records.options import AnalysisOptions
from sweeps.records.summary import Estimate
from sweeps.report.page import render_page
from sweeps.report.plots.frontier import cost_plot
from sweeps.report.plots.marks import bar_lengths
from sweeps.report.plots.slices import alpha_plot, heat_map
from sweeps.report.tables.export import as_csv, as_latex_float
from sweeps.report.tables.paper import paper_table
from sweeps.report.tables.score_columns import difference_columns, score_table
from sweeps.report.text.advice import answer
from sweeps.report.text.alpha_answer import leading_finding
from sweeps.report.view import View
from tests.sweeps.analysis.synthetic import grid_of, publish, sentences, spoil, width
from tests.sweeps.report.samples import (
    HOSTILE,
    REFERENCES,
    alpha_sweep,
    hostile_sweep,
    many_keys_sweep,
    speech_sweep,
    view_of,
    widths_sweep,
)

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")


def page_in(folder):
    return lxml.html.fromstring((folder / "report.html").read_text("utf-8"))


def page_of(outputs, **options):
    """Without the plots, which take most of the time."""
    sweep = ScoredSweep(outputs, AnalysisOptions(**options))
    return lxml.html.fromstring(render_page(View(summarize(sweep)), sweep, [], Path()))


def data_of(page):
    return json.loads(page.get_element_by_id("data").text)


def texts(page, path):
    return [each.text_content() for each in page.xpath(path)]


def words_in(svg):
    return " ".join(filter(None, map(str.strip, ElementTree.parse(svg).getroot().itertext())))


def in_node(function, calls):
    script = (Path(sweeps.report.__file__).parent / "page/changes.js").read_text("utf-8")
    script += f"console.log(JSON.stringify({json.dumps(calls)}.map((a) => {function}(...a))))"
    done = subprocess.run(["node"], input=script, capture_output=True, encoding="utf-8", check=True)
    return json.loads(done.stdout)


def analyzers_figures(folder, out, arguments):
    """By pair of places, then by metric: the rows that the page should show."""
    main([str(folder), "--out", str(out), "--no-report", *arguments])
    view, found = View(read_summary(out)), {}
    for row in (row for row in view.summary.comparisons if row.requested):
        figures = [column.values[0] for column in difference_columns(view, [row], row.metric)]
        found.setdefault((view.index[row.baseline], view.index[row.cell]), []).append(figures)
    return found


@pytest.fixture(scope="module")
def alpha_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alpha")
    publish(alpha_sweep(), AnalysisOptions(), folder)
    return folder


@pytest.mark.slow
def test_the_page_opens_with_the_terminals_answer(alpha_folder):
    sentences = answer(View(read_summary(alpha_folder)))
    page = page_in(alpha_folder)
    assert texts(page, "//*[@id='answer']/*")[:2] == sentences[:2]
    assert texts(page, "//tr[@class='use']/td")[1:4] == ["1", "final", "stay"]


@needs_node
@pytest.mark.slow
def test_every_pair_in_either_order_equals_the_analyzers(alpha_folder, tmp_path):
    data = data_of(page_in(alpha_folder))
    cells = {int(place): cell for place, cell in data["cells"].items()}
    command = " ".join(
        f"--compare {a['argument']} {b['argument']}"
        for a, b in itertools.permutations(cells.values(), 2)
    )
    expected = analyzers_figures(alpha_folder, tmp_path, shlex.split(command))
    assert len(expected) == 12 * 11

    stored = {key: list(rows.values()) for key, rows in data["figures"].items()}
    turned = iter(in_node("reversed", [[row] for rows in stored.values() for row in rows]))
    shown = {"-".join(key.split("-")[::-1]): [next(turned) for _ in stored[key]] for key in stored}
    for (a, b), rows in expected.items():
        assert (shown | stored)[f"{cells[a]['search']}-{cells[b]['search']}"] == rows
    assert {"better", "worse", "identical"} <= {rows[0][-1] for rows in expected.values()}


def test_the_sentences_that_differ_most_come_first():
    changed = {7: "nothing\nalike", 3: REFERENCES[3] + " und"}
    wide = [changed.get(i, text) for i, text in enumerate(REFERENCES)]
    outputs = grid_of(REFERENCES, lambda s: wide if width(s) > 1 else REFERENCES, beam_size=[1, 2])
    data = data_of(page_of(outputs))
    shown = [[data["outputs"][str(each)][:2] for each in pair] for pair in data["examples"]["0-1"]]
    assert shown == [[[i, REFERENCES[i]], [i, text]] for i, text in changed.items()]
    assert data["lines"]["7"] == [8, outputs.corpus.sources[7], REFERENCES[7]]


def worst_lines(references, outputs, **options):
    data = data_of(page_of(grid_of(references, lambda _: outputs, beam_size=[1]), **options))
    return [data["errors"][str(output)][0] for output in data["worst"]["0"]]


def test_the_worst_outputs_are_those_that_harm_the_deciding_score_most():
    references = ["one", "two three four five six seven", "Paris", "eight nine", *REFERENCES[:9]]
    outputs = ["won", "two tree for hive six seven", "PARIS!", "eight nine", *REFERENCES[:9]]
    assert worst_lines(references, outputs, metrics=("wer",), normalizer="basic") == [1, 0]
    assert worst_lines(references, outputs, metrics=("exact_match",)) == [0, 1]
    assert worst_lines(references, references) == []


@needs_node
@pytest.mark.slow
def test_only_the_differences_are_marked():
    cases = [("the old cat sat", "the cat sat down"), ("我喜欢猫。", "我喜欢狗。"), (" a, b", "")]
    cases += zip(sentences(20), spoil(sentences(20), 0.3), strict=True)
    marked = in_node("markChanges", cases)
    differing = [[[t.strip() for t, differs in side if differs] for side in m] for m in marked]
    assert differing[:3] == [[["old"], ["down"]], [["猫"], ["狗"]], [["a, b"], []]]
    assert [tuple("".join(text for text, _ in side) for side in m) for m in marked] == cases


@pytest.mark.slow
def test_a_large_grid_offers_its_leaders_and_any_pair_on_request():
    outputs = made_up_sweep(keys=10, sentences=30)
    page = page_of(outputs)
    data = data_of(page)
    assert 1_000 <= len(page.xpath("//*[@id='scores']//tbody/tr")) == len(data["cells"]) < 1_024
    assert 40 * 41 / 2 <= len(data["figures"]) <= 50 * 51 / 2

    first, second = [place for place in range(1_024) if str(place) not in data["cells"]][:2]
    data = data_of(page_of(outputs, compare=((f"cell {first + 1}", f"cell {second + 1}"),)))
    assert data["first"] == [first, second] and str(second) in data["cells"]
    assert data["figures"][f"{first}-{second}"] and data["examples"][f"{first}-{second}"]
    assert data["chosen"] == second and data["worst"][str(second)]


@pytest.mark.slow
def test_the_frontier_of_a_large_grid_can_be_looked_up_and_compared():
    data = data_of(page_of(made_up_sweep(keys=9, sentences=30)))
    # Only the odd keys help, so the frontier has a cell for each number of them.
    compared = {place for pair in data["figures"] for place in pair.split("-")}
    values = [data["cells"][place]["values"] for place in compared]
    assert {each[1::2].count("1") for each in values if "1" not in each[::2]} == {0, 1, 2, 3, 4}


@pytest.mark.slow
def test_long_texts_are_quoted_only_up_to_a_few_megabytes():
    references = [" ".join([text] * 40)[:1_900] for text in sentences(60)]
    widths = range(1, 41)
    grid = grid_of(references, lambda s: spoil(references, 0.3, seed=width(s)), beam_size=widths)
    data = data_of(page_of(grid))
    assert 2.5e6 < len(json.dumps([data["lines"], data["outputs"], data["errors"]])) < 3.5e6
    assert len(data["examples"]["{}-{}".format(*data["first"])]) == 10


def test_the_page_opens_on_a_pair_whose_outputs_differ():
    def outputs_for(search):
        return spoil(REFERENCES, 0.3) if width(search) == 10 else REFERENCES

    data = data_of(page_of(grid_of(REFERENCES, outputs_for, beam_size=[1, 2, 10])))
    assert data["first"] == [0, 2] and data["examples"]["0-2"]


@pytest.mark.slow
def test_the_alpha_plot_measures_pruning_from_final_at_the_same_alpha(alpha_folder):
    view = View(read_summary(alpha_folder))
    panels = alpha_plot(view, leading_finding(view)).figure.axes
    for panel, metric in zip(panels, ("bleu", LENGTH), strict=True):
        pruning, _, (bars,) = panel.containers[0]
        assert list(panel.lines[0].get_xdata()) == list(pruning.get_xdata()) == [0, 0.6, 1]
        rows = {(r.baseline, r.cell): r for r in view.summary.comparisons if r.metric == metric}
        name = "alpha=1 normalize={} finished=stay".format
        row, final = rows[name("final"), name("pruning")], panel.lines[0].get_ydata()[-1]
        ends = bars.get_segments()[-1][:, 1] - final
        assert ends == pytest.approx([row.joint_low, row.joint_high])


def test_a_bar_ends_where_its_interval_does():
    cut = Estimate(delta=90, seed_se=None, joint_low=70, joint_high=100)
    assert bar_lengths([cut, None]).tolist() == [[20, 0], [10, 0]]


def test_the_heat_map_frames_the_recommended_cell_even_off_the_best_ones_slice():
    summary = summarize(ScoredSweep(alpha_sweep(), AnalysisOptions()))
    summary.recommendation.use = "alpha=0.6 normalize=pruning finished=shrink"
    view = View(summary)
    figure = heat_map(view, "alpha", "normalize").figure
    (panel,) = figure.axes
    (frame,) = panel.patches
    assert frame.get_xy() == (1, 1) and view.best.settings["finished"] == "stay"
    framed = [t.get_text() for t in panel.texts if frame.get_bbox().contains(*t.get_position())]
    assert framed == [view.score(view.use.metrics["bleu"])]


@pytest.mark.parametrize("untimed", [0, 1, 2])
def test_the_cost_plot_names_its_kind_and_leaves_out_cells_that_were_not_timed(untimed):
    summary = summarize(ScoredSweep(widths_sweep(), AnalysisOptions()))
    summary.cost_kind, summary.cells[untimed].cost = "latency", None
    view = View(summary)
    (panel,) = cost_plot(view).figure.axes
    named = {text.get_text().partition(":")[0] for text in panel.texts}
    assert named == {cell.name for cell in summary.cells if cell.cost}
    assert panel.get_xlabel().startswith("latency")
    assert "latency" in [column.heading for column in score_table(view, view.cells).columns]


def test_long_names_are_spelled_out():
    view = view_of(many_keys_sweep())
    names = score_table(view, view.cells).columns[1].values
    names += [text.get_text() for text in cost_plot(view).figure.axes[0].texts]
    assert all("=" in name and "cell" not in name for name in names)


def test_the_papers_table_shows_each_keys_effect():
    def outputs_for(search):
        return spoil(REFERENCES, 0.8 if search.alpha == 3 else 0.1 * (width(search) + search.alpha))

    outputs = grid_of(REFERENCES, outputs_for, beam_size=[2, 3, 4, 5], alpha=[0, 1, 2, 3])
    table = paper_table(view_of(outputs))
    shown = {" ".join(row[:2]) for row in table.rows}
    assert len(shown) == 12 and {"2 0", "2 3", "5 0"} <= shown and "3 3" not in shown
    assert "12 of the 16" in table.title


def exact_match(hypotheses, references, sources):
    return [float(text in each) for text, each in zip(hypotheses, references, strict=True)]


def test_the_command_runs_no_code_that_the_folder_names():
    name = "tests.sweeps.report.test_report:exact_match"
    command = data_of(page_of(widths_sweep(), metrics=(name,)))["command"]
    assert command == "python -m sweeps.analyze FOLDER --compare"


@pytest.mark.slow
def test_figures_name_what_they_show_and_hold_fixed(alpha_folder):
    alpha = words_in(alpha_folder / "plots/alpha.svg")
    for text in ("Held fixed: finished=stay.", "normalize=final", "normalize=pruning", "tokens"):
        assert text in alpha
    assert page_in(alpha_folder).xpath("//figure/@id")[0] == "alpha-plot"
    assert "Held fixed: alpha=1 normalize=final." in words_in(
        alpha_folder / "plots/axis-finished.svg"
    )


@pytest.mark.slow
def test_lower_is_better_in_the_frontier_and_the_papers_table(tmp_path):
    publish(widths_sweep(), AnalysisOptions(metrics=("ter",)), tmp_path)
    figure = page_in(tmp_path).get_element_by_id("cost-plot")
    on_frontier = texts(figure, ".//text[contains(@style, '--blue') or contains(., '(use)')]")
    assert [text.partition(":")[0] for text in on_frontier] == ["beam_size=2", "beam_size=1"]

    table, caption = (tmp_path / "tables/paper.md").read_text("utf-8").split("\n\n")
    heading, _, greedy, used, _ = table.splitlines()
    assert "ΔTER" in heading and "baseline" in greedy
    assert used.startswith("| **2** |") and "| **-" in used and "†" in used
    assert caption.startswith("Table: toy on 100 sentences of made-up (en-de), with preset=")


@pytest.mark.parametrize("cells", [1, 2])
def test_one_empty_sentence_still_makes_a_report(tmp_path, cells):
    outputs = grid_of(["word"], lambda _: [""], seeds=1, beam_size=[1, 2][:cells])
    publish(outputs, AnalysisOptions(), tmp_path)
    assert "nan" not in (tmp_path / "tables/cells.csv").read_text()
    assert texts(page_in(tmp_path), "//h1")[0].startswith("No recommendation.")
    paper = (tmp_path / "tables/paper.md").read_text("utf-8")
    assert "seed se" not in paper.lower() and "**" not in paper


@pytest.mark.slow
def test_a_format_1_summary_alone_makes_a_report(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "analysis/format-1/summary.json", tmp_path)
    main([str(tmp_path), "--out", str(tmp_path)])
    data = data_of(page_in(tmp_path))
    assert list(data["figures"]) == ["0-1"] and "examples" not in data
    assert "for each row alone" in (tmp_path / "tables/paper.tex").read_text("utf-8")


@pytest.mark.slow
def test_an_earlier_report_leaves_nothing_behind(alpha_folder, tmp_path):
    again, fresh = shutil.copytree(alpha_folder, tmp_path / "again"), tmp_path / "fresh"
    (again / "plots/mine.svg").write_text("")
    for folder in (again, fresh):
        publish(widths_sweep(), AnalysisOptions(report=False), folder)
    left, written = ({path.name for path in f.glob("tables/*")} for f in (again, fresh))
    assert left == written and not (again / "report.html").exists()
    assert [path.name for path in again.glob("plots/*")] == ["mine.svg"]


@pytest.mark.slow
def test_a_speech_report_speaks_of_recordings(tmp_path, capsys):
    publish(speech_sweep(tmp_path), AnalysisOptions(), tmp_path / "out")
    page = page_in(tmp_path / "out")
    shown = " ".join(page.xpath("//text()[not(ancestor::script or ancestor::style)]"))
    tables = " ".join(path.read_text("utf-8") for path in tmp_path.glob("out/tables/*.md"))
    for text in (capsys.readouterr().out.replace(str(tmp_path), ""), shown, tables):
        assert "20 recordings" in text and "sentence" not in text.lower()


@pytest.mark.slow
def test_text_stays_text_in_every_output(tmp_path, capsys):
    publish(hostile_sweep(), AnalysisOptions(), tmp_path)
    printed = capsys.readouterr().out
    assert all(text[:10] in printed for text in HOSTILE[:5]) and "\x1b" not in printed

    page = page_in(tmp_path)
    assert len(page.xpath("//script")) == 2 and not page.xpath("//link | //*[@src]")
    assert set(HOSTILE[:5]) <= {source for _, source, _ in data_of(page)["lines"].values()}
    assert set(HOSTILE[1:5]) <= set(texts(page, "//td"))
    names = [name.removesuffix("-plot") for name in page.xpath("//figure/@id")]
    assert set(names) == {"axis-prompt", "axis-size", "heat-map", "cost", "source-length"}
    for name in names:
        assert (tmp_path / f"plots/{name}.pdf").read_bytes().startswith(b"%PDF")
    assert all(text in words_in(tmp_path / "plots/axis-prompt.svg") for text in HOSTILE[1:5])

    with (tmp_path / "tables/cells.csv").open(encoding="utf-8") as file:
        assert [row["prompt"] for row in csv.DictReader(file)][:2] == [HOSTILE[0], "'=1+1"]
    latex = (tmp_path / "tables/cells.tex").read_text("utf-8")
    for escaped in (r"50\% \& \_ -{}-", r"\$\{x\} \$\textbackslash{}y\$", "{[}red{]}"):
        assert escaped in latex
    markdown = (tmp_path / "tables/cells.md").read_text("utf-8")
    rendered = MarkdownIt().enable("table").render(markdown)
    assert all(f">{html.escape(text)}</td>" in rendered for text in HOSTILE[:5])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.slow
def test_the_latex_compiles(alpha_folder, tmp_path):
    if subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("needs LaTeX's booktabs")
    view = view_of(hostile_sweep())
    tables = [path.read_text("utf-8") for path in alpha_folder.glob("tables/*.tex")]
    start = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}\begin{document}"
    parts = [start, as_latex_float(paper_table(view)), *tables, r"\end{document}"]
    (tmp_path / "paper.tex").write_text("\n\n".join(parts), "utf-8")
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, check=True)


def test_a_list_in_a_csv_file_is_spelled_as_it_is_typed():
    assert as_csv([{"stop_at": ("\n", "Q:")}]) == 'stop_at\n"[\\n,Q:]"\n'

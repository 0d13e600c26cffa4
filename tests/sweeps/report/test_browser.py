"""The page in Chromium, which these need on the PATH."""

import re
import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from sweeps.analyze import main
from sweeps.records.options import AnalysisOptions
from tests.sweeps.analysis.synthetic import publish
from tests.sweeps.report.samples import (
    HOSTILE,
    alpha_sweep,
    hostile_sweep,
    many_keys_sweep,
    speech_sweep,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH"),
]

LAYOUT_FAULTS = """() => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  all("figure, details").forEach((each) => Object.assign(each, { hidden: false, open: true }));
  const faults = all("html, .scroll").filter((e) => e.scrollWidth > e.clientWidth + 1);
  for (const svg of all("svg")) {
    const frame = svg.getBoundingClientRect(), seen = [];
    for (const text of all("text", svg)) {
      const a = text.getBoundingClientRect();
      const shared = (b) => Math.max(Math.min(a.right, b.right) - Math.max(a.left, b.left), 0)
        * Math.max(Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top), 0) / a.width / a.height;
      if (shared(frame) < 0.95 || seen.some((b) => shared(b) > 0.05)) faults.push(text);
      seen.push(a);
    }
  }
  return faults.map((each) => each.textContent.slice(0, 80));
}"""

WATCH_AUDIO = """const play = HTMLMediaElement.prototype.play;
HTMLMediaElement.prototype.play = function () { return play.call(window.audio = this); };"""


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("reports")
    publish(alpha_sweep(), AnalysisOptions(), root / "alpha")
    publish(hostile_sweep(), AnalysisOptions(), root / "hostile")
    publish(many_keys_sweep(), AnalysisOptions(), root / "keys")
    publish(speech_sweep(root), AnalysisOptions(), root / "speech")
    return root


@pytest.fixture(scope="module")
def visit(folders):
    faults = []

    def opened(name, width=1440, theme="light", link=""):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(media="screen", color_scheme=theme)
        page.goto("about:blank")  # or the browser would restore the last test's choices
        page.goto((folders / name / "report.html").as_uri() + link)
        return page

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda text: faults.append(text))  # as of a refused script or request
        page.add_init_script(WATCH_AUDIO)
        yield opened
    no_audio = re.compile("ERR_FILE_NOT_FOUND|local resource: .*wav")
    assert [fault for fault in faults if not no_audio.search(str(fault))] == []


@pytest.mark.parametrize("name", ["alpha", "hostile", "keys", "speech"])
@pytest.mark.parametrize("width, theme", [(800, "dark"), (1440, "light")])
def test_nothing_is_cut_off_or_overlaps(visit, name, width, theme):
    page = visit(name, width, theme)
    assert page.evaluate(LAYOUT_FAULTS) == []
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (theme == "light")


def test_scores_are_sorted_and_filtered(visit):
    page = visit("alpha")

    def column(number):
        return page.locator(f"#scores tr:visible td:nth-child({number})").all_inner_texts()

    for descending in (True, False):
        page.click("#scores button:text-is('BLEU')")
        assert column(5) == sorted(column(5), key=float, reverse=descending)
    page.fill("#scores input", "alpha=0 shrink")
    assert column(2) == ["0", "0"] and column(4) == ["shrink", "shrink"]
    page.fill("#scores input", "cell 1")
    assert column(1) == ["1"]


@pytest.mark.parametrize("first, second", [(0, 8), (10, 4), (5, 7)])
def test_a_picked_pair_is_what_its_command_prints(visit, folders, capsys, first, second):
    page = visit("alpha")
    page.locator("#compare select").first.select_option(str(first))
    page.locator("#scores tbody tr").nth(second).click()
    _, change, interval, *_, verdict = page.locator(
        "#pair tbody tr >> nth=0 >> td"
    ).all_inner_texts()
    main([str(folders / "alpha"), *shlex.split(page.inner_text("#pair pre"))[4:]])
    ends = interval.strip("[]").replace(",", " to")
    printed = " ".join(capsys.readouterr().out.split())
    assert f": {change.split()[0]} BLEU ({ends}), {verdict}." in printed
    assert bool(page.locator("#pair ins").count()) == (verdict != "identical")


def test_quoted_sentences_stay_text(visit):
    page = visit("hostile", link="#worst=1")
    assert set(HOSTILE[:5]) <= set(page.locator("#pair dd").all_text_contents())
    assert set(HOSTILE[:5]) <= set(page.locator("#errors dd").all_text_contents())
    assert not page.locator("b").count()


def choices(page):
    menus = [menu.input_value() for menu in page.locator("select").all()]
    return menus, page.locator("#pair").text_content(), page.locator("#errors").text_content()


def test_the_chosen_cells_survive_back_and_reload_and_can_be_linked(visit):
    page = visit("alpha")
    usual = choices(page)
    for menu, place in zip(page.locator("select").all(), ["10", "4", "2"], strict=True):
        menu.select_option(place)
    page.fill("#scores input", "alpha=0")
    chosen, link = choices(page), page.url[page.url.index("#") :]
    assert link == "#from=11&to=5&worst=3" and all(map(lambda a, b: a != b, chosen, usual))

    page.goto("about:blank")
    page.go_back()
    assert choices(page) == chosen
    assert bool(page.input_value("#scores input")) == bool(page.locator("tr[hidden]").count())
    page.reload()
    assert choices(page) == chosen
    assert choices(visit("alpha", link=link)) == chosen
    expect(page.locator("#pair table")).to_be_in_viewport()
    page.evaluate("location.hash = ''")
    page.wait_for_function("() => document.querySelector('select').value == 0")
    assert choices(page) == usual


def test_a_link_to_a_cell_that_is_not_there_says_so(visit):
    usual, *_ = choices(visit("alpha"))
    menus, pair, _ = choices(visit("alpha", link="#from=99&to=constructor"))
    assert menus == usual and "does not hold" in pair


def test_the_page_works_in_a_frame_like_mlflows(visit, folders):
    page = visit("speech")
    page.goto("about:blank")
    page.set_content("<iframe sandbox='allow-scripts' width='900' height='800'></iframe>")
    page.evaluate(
        """(text) => document.querySelector("iframe").src =
           URL.createObjectURL(new Blob([text], { type: "text/html" }))""",
        (folders / "speech/report.html").read_text("utf-8"),
    )
    frame = page.frame_locator("iframe")
    frame.locator("#scores tbody tr").nth(2).click()
    expect(frame.locator("#pair pre")).to_contain_text("beam_size=1 beam_size=4")
    frame.locator("#errors button").first.click()
    expect(frame.locator("#errors")).to_contain_text("cannot reach")


def test_errors_are_marked_in_the_words_that_wer_compares(visit):
    page = visit("speech", link="#worst=2")
    assert page.locator("#errors dt").first.all_inner_texts() == ["line 8"]
    assert page.locator("#errors ins").all_inner_texts() == ["old", "down"]
    assert page.locator("#errors del").all_inner_texts() == ["bold"]


@pytest.mark.parametrize("moved", ["nothing", "report", "both", "analysed again", "audio"])
def test_a_recording_plays_its_part_wherever_it_can_be_reached(visit, tmp_path, moved):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    publish(speech_sweep(first), AnalysisOptions(report=moved != "analysed again"), first / "sweep")
    folder = first / "sweep" if moved in ("nothing", "audio") else second / "sweep"
    if moved == "report":
        shutil.copytree(first / "sweep", folder)
    elif moved == "both":
        first.rename(second)
    elif moved == "analysed again":
        main([str(first / "sweep"), "--out", str(folder)])
    elif moved == "audio":
        next(first.glob("*.wav")).unlink()

    page = visit(folder, link="#worst=2")
    page.click("#errors button")
    if moved == "audio":
        expect(page.locator("#errors")).to_contain_text("cannot reach")
        return
    page.wait_for_function("() => audio.paused && audio.played.length")
    start, end = page.evaluate("[audio.played.start(0), audio.currentTime]")
    assert start == pytest.approx(14, abs=0.1) and 15.9 < end < 20
    expect(page.locator("#errors button")).to_contain_text("Play")


def test_each_column_sorts_its_best_first(visit):
    page = visit("speech")
    headings = page.locator("#scores th").all_inner_texts()
    for heading in ("WER", "CER", "change ± SE", "95% interval"):
        page.locator("#scores th").nth(headings.index(heading)).click()
        assert page.locator("#scores td:first-child").all_inner_texts() == ["2", "1", "3"]
    page.locator("#scores th").nth(-2).click()  # the cost
    assert page.locator("#scores td:first-child").all_inner_texts() == ["1", "2", "3"]


def test_cells_that_are_one_search_are_marked(visit):
    page = visit("alpha")
    numbers = page.locator("#scores td:first-child").all_inner_texts()
    cells = alpha_sweep().cells
    names = [cell.name for cell in cells]
    twins = [f"{n} = #{names.index(c.same_as) + 1}" for n, c in enumerate(cells, 1) if c.same_as]
    assert twins and [" ".join(number.split()) for number in numbers if "=" in number] == twins


def test_printing_keeps_every_row(visit):
    page = visit("keys", width=720)  # about as wide as a sheet of paper
    hidden = "(e) => Math.max(e.scrollHeight - e.clientHeight, e.scrollWidth - e.clientWidth)"
    assert page.locator("#scores .scroll").evaluate(hidden) > 500
    page.emulate_media(media="print")
    assert page.locator("#scores .scroll").evaluate(hidden) <= 1

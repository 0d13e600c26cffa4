"""The page in Chromium, which these need on the PATH."""

import shlex
import shutil

import pytest
from playwright.sync_api import sync_playwright

from sweeps.analyze import main
from sweeps.options import AnalysisOptions
from tests.sweeps.analysis.synthetic import publish
from tests.sweeps.report.samples import HOSTILE, alpha_sweep, hostile_sweep

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")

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


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("reports")
    publish(alpha_sweep(), AnalysisOptions(), root / "alpha")
    publish(hostile_sweep(), AnalysisOptions(), root / "hostile")
    return root


@pytest.fixture(scope="module")
def visit(folders):
    faults = []

    def opened(name, width=1280, theme="light"):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=theme)
        page.goto("about:blank")  # or the browser would restore the last test's choices
        page.goto((folders / name / "report.html").as_uri())
        return page

    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda text: faults.append(text))  # as of a refused script or request
        yield opened
    assert not faults


@pytest.mark.parametrize("name", ["alpha", "hostile"])
@pytest.mark.parametrize("width, theme", [(800, "dark"), (1280, "light")])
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
    assert bool(page.locator("#pair ins").count()) == (verdict != "identical outputs")


def test_quoted_sentences_stay_text(visit):
    page = visit("hostile")
    assert set(HOSTILE[:5]) <= set(page.locator("#pair dd").all_text_contents())
    assert not page.locator("b").count()

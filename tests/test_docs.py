"""The manual agrees with the code, and what points into it leads somewhere."""

import re
from pathlib import Path

import pytest

from docs import write_keys

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "results/alpha/README.md"])


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link: str, page: Path) -> bool:
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_reference_of_keys_is_current():
    is_current = write_keys.PAGE.read_text("utf-8") == write_keys.page()
    assert is_current, "Run python -m docs.write_keys"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


def test_pages_that_the_source_names_exist():
    folders = ("sweeps", "decoding", "conf", "benchmarks", "examples")
    files = [
        f for name in folders for f in (ROOT / name).rglob("*") if f.suffix in (".py", ".yaml")
    ]
    named = {name for f in files for name in re.findall(r"docs/[\w-]+\.md", f.read_text("utf-8"))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []

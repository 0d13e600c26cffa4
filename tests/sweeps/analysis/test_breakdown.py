import csv
from dataclasses import replace
from pathlib import Path

import pytest
from sacrebleu.metrics import BLEU

from decoding import InputError
from sweeps.analyze import analyze, main
from sweeps.data import load_corpus
from tests.sweeps.analysis.synthetic import sentences, spoil, stored, summary_of, sweep_of

REFERENCES = sentences(90)
DOMAINS = ["news", "=chat", ""] * 30
BASE, GOOD, BAD = (spoil(REFERENCES, rate) for rate in (0.3, 0.05, 0.7))
MIXED = [(GOOD, BAD, BASE)[line % 3][line] for line in range(90)]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{ref}\t{domain}" for ref, domain in zip(REFERENCES, DOMAINS, strict=True))
    Path("ref.tsv").write_text("\n".join(["reference\tDomain", *rows]))
    for name, lines in {"a": BASE, "b": MIXED, "ref": REFERENCES}.items():
        Path(name).write_text("\n".join(lines))


def test_each_group_has_its_own_score_and_verdict(capsys):
    line = "--ref ref.tsv --hyp a b --breakdown domain --out one"
    main(line.split())
    rows = {row["group"]: row for row in stored("one")["breakdown"] if row["cell"] == "b"}
    assert {group: row["verdict"] for group, row in rows.items()} == {
        "(blank)": "identical outputs",
        "=chat": "worse",
        "news": "better",
    }
    expected = BLEU().corpus_score(GOOD[::3], [REFERENCES[::3]]).score
    assert (rows["news"]["sentences"], rows["news"]["score"]) == (30, pytest.approx(expected))
    assert rows["news"]["joint_low"] < rows["news"]["ci_low"]  # it allows for three groups
    assert f"=chat {rows['=chat']['delta']:+.2f} (worse), news +" in capsys.readouterr().out
    assert Path("one/plots/breakdown-1-domain.pdf").exists()
    with Path("one/tables/breakdown.csv").open() as file:
        assert "'=chat" in {row["group"] for row in csv.DictReader(file)}

    assert list(analyze("one")["breakdown"].score) == [
        r["score"] for r in stored("one")["breakdown"]
    ]
    with pytest.raises(InputError, match="Repeat it with breakdown=genre"):
        analyze("one", breakdown=["genre"])


def test_labels_come_from_a_file_or_from_wmts_documents():
    Path("docs").write_text("".join(f"{domain}\tdoc\r\n" for domain in DOMAINS))
    assert load_corpus(src="a", ref="ref", groups=["docs"]).groups == {"docs": DOMAINS}
    side = '<{0} lang="{1}"><p><seg id="1">Some text.</seg></p></{0}>'
    sides = side.format("src", "en") + side.format("ref", "de")
    docs = f'<doc id="a" origlang="de" domain="news">{sides}</doc><doc id="b">{sides}</doc>'
    Path("set.xml").write_text(f"<dataset>{docs}</dataset>")
    corpus = load_corpus("set.xml", groups=["origlang", "domain"])
    assert (corpus.langs, corpus.groups) == (
        "en-de",
        {"origlang": ["de", ""], "domain": ["news", ""]},
    )
    with pytest.raises(InputError, match=r"breakdown=topic is neither a column.*Domain"):
        load_corpus(src="a", ref="ref.tsv", groups=["topic"])


def test_rare_values_make_one_group():
    outputs = sweep_of(REFERENCES, {"a": BASE})
    groups = {"talk": [f"talk {line % 40}" for line in range(90)]}
    outputs = replace(outputs, corpus=replace(outputs.corpus, groups=groups))
    rows = summary_of(outputs, breakdown=("talk",))["breakdown"]
    assert [row["group"] for row in rows] == [*groups["talk"][:29], "(11 others)"]
    assert sum(row["sentences"] for row in rows) == 90


def test_a_winning_baseline_is_set_against_the_runner_up():
    outputs = sweep_of(REFERENCES, {str(n): spoil(REFERENCES, n / 10) for n in range(1, 9)})
    outputs = replace(outputs, corpus=replace(outputs.corpus, groups={"domain": DOMAINS}))
    rows = summary_of(outputs, breakdown=("domain",))["breakdown"]
    assert {row["cell"] for row in rows} == {"1", "2", "8"}

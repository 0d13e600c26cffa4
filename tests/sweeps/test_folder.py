import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from decoding import InputError
from decoding.clips import Clip
from sweeps.backends import stored_search
from sweeps.folder import read_folder, read_summary, write_texts
from sweeps.records.options import AnalysisOptions
from sweeps.records.summary import decode, encode
from tests.sweeps.analysis.synthetic import publish, sentences, stored, summary_of, sweep_of

FORMAT_1 = Path(__file__).parent / "analysis" / "format-1"
QUICK = AnalysisOptions(report=False)


def test_a_format_1_folder_gives_its_numbers_again():
    kept = stored(FORMAT_1)
    again = summary_of(read_folder(FORMAT_1))
    assert kept.keys() <= again.keys()
    for old, new in zip(kept["cells"], again["cells"], strict=True):
        assert new["metrics"] == pytest.approx(old["metrics"])
    for old, new in zip(kept["comparisons"], again["comparisons"], strict=True):
        assert old.keys() <= new.keys()
        for key in ("cell", "metric", "delta", "se", "seed_se", "changed"):
            assert new[key] == pytest.approx(old[key])


def test_a_format_1_summary_opens_with_every_figure():
    kept, opened = stored(FORMAT_1), read_summary(FORMAT_1)
    now = json.loads(encode(opened))
    for table in ("cells", "comparisons"):
        for old, new in zip(kept[table], now[table], strict=True):
            old.pop("against_best", None)
            assert old.items() <= new.items()
    assert opened.recommendation.use == "beam_size=2"
    assert [cell.cost for cell in opened.cells] == [1, 2]
    assert opened.comparisons[0].joint_low == kept["comparisons"][0]["ci_low"]
    assert decode(encode(opened).encode(), "again") == opened


def test_a_format_1_cell_under_a_toolkits_preset_is_the_same_search():
    kept = stored(FORMAT_1)
    kept["cells"][0]["settings"] |= {"width_one": "greedy", "min_len": 1}
    cell = decode(json.dumps(kept).encode(), "old").cells[0]
    assert stored_search(cell.settings).canonical().constrain == "logits"


def test_awkward_names_and_lines_come_back_exactly(tmp_path):
    lines = ["", "a\u2028b", "nul\0", " padded\t", ""]
    names = ["../../up", "a/b", "a:b", "A:B", "x" * 999, "中文"]
    outputs = sweep_of(sentences(5), dict.fromkeys(names, lines), docs=list("abcde"))
    publish(outputs, QUICK, tmp_path / "sweep")
    assert read_folder(tmp_path / "sweep") == outputs
    assert len(list(tmp_path.glob("sweep/hypotheses/*.txt"))) == len(names)
    assert [path.name for path in tmp_path.iterdir()] == ["sweep"]


def test_each_audio_file_is_listed_once_for_the_deployment_script(tmp_path):
    outputs = sweep_of(sentences(5), {"a": sentences(5)})
    clips = [Clip(str(tmp_path / name), start) for start, name in enumerate("aabab")]
    write_texts(replace(outputs, corpus=replace(outputs.corpus, clips=clips)), tmp_path)
    listed = (tmp_path / "test_set/files.txt").read_text().splitlines()
    assert listed == [str(tmp_path / name) for name in "ab"]


def test_a_summary_never_describes_other_texts(tmp_path):
    outputs = sweep_of(sentences(5), {"a": sentences(5)})
    publish(outputs, QUICK, tmp_path)
    write_texts(outputs, tmp_path)
    assert (tmp_path / "summary.json").exists()
    write_texts(replace(outputs, cells=[replace(outputs.cells[0], hypotheses=[""] * 5)]), tmp_path)
    assert not (tmp_path / "summary.json").exists()


def test_outputs_survive_a_failing_report(tmp_path, monkeypatch):
    monkeypatch.setattr("sweeps.report.plots.write_plots", lambda *_: 1 / 0)
    outputs = sweep_of(sentences(5), {"a": sentences(5)})
    with pytest.raises(ZeroDivisionError):
        publish(outputs, AnalysisOptions(), tmp_path)
    assert read_folder(tmp_path) == outputs


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda s: s.update(format=99), "format 99.*Upgrade"),
        (lambda s: s["cells"][0].update(name=7), r"not a sweep's summary.*cells\[0\].name"),
        (lambda s: s.clear(), "not a sweep's summary"),
        (lambda s: s["lines"].pop(), "has 10 lines, and the sweep decoded 9"),
        (lambda s: s["cells"][0].update(hypotheses="../other.txt"), "outside its folder"),
        (lambda s: s["cells"][0].update(hypotheses="gone.txt"), "gone.txt"),
    ],
)
def test_a_newer_or_damaged_folder_is_refused(tmp_path, damage, message):
    folder = shutil.copytree(FORMAT_1, tmp_path / "sweep")
    summary = stored(folder)
    damage(summary)
    (folder / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(InputError, match=message):
        read_folder(folder)

"""What may be said of a grid that lacks some combinations."""

from dataclasses import replace

import pytest

from sweeps.records.options import AnalysisOptions
from tests.sweeps.analysis.synthetic import (
    grid_of,
    publish,
    sentences,
    spoil,
    stored,
    summary_of,
    width,
)

REFERENCES = sentences(60)


def only(kept, **axes):
    """Width is all that matters, and more is better."""
    full = grid_of(REFERENCES, lambda search: spoil(REFERENCES, 0.9 / width(search)), **axes)
    return replace(full, cells=[c for c in full.cells if tuple(map(c.settings.get, axes)) in kept])


def test_a_few_neighbours_can_show_an_effect_but_not_its_absence():
    kept = {(2, 0, "final"), (2, 1, "final"), (4, 1, "final"), (8, 2, "pruning")}
    outputs = only(kept, beam_size=[2, 4, 8], alpha=[0, 1, 2], normalize=["final", "pruning"])
    summary = summary_of(outputs)
    effects = {key["key"]: key["effect"] for key in summary["keys"]}
    assert effects == {"beam_size": "matters", "alpha": "untested", "normalize": "untested"}
    assert summary["alpha"] == summary["interactions"] == []


def test_the_end_of_a_line_is_no_edge_if_a_larger_value_was_tried():
    outputs = only({(2, 0), (4, 0), (5, 1)}, beam_size=[2, 4, 5], alpha=[0, 1])
    found = summary_of(outputs, max_cost=2)["recommendation"]
    assert (found["use"], found["edges"]) == ("beam_size=4 alpha=0", [])


@pytest.mark.slow
def test_the_answer_and_the_plots_speak_of_the_cells_tried(tmp_path, capsys):
    outputs = only({(2, "stay"), (9, "refill")}, beam_size=[2, 9], finished=["stay", "refill"])
    publish(outputs, AnalysisOptions(), tmp_path)
    printed = capsys.readouterr().out
    assert "2 of the 4 combinations" in printed and "no setting tried is better" in printed
    assert stored(tmp_path)["recommendation"]["use"] == "beam_size=9 finished=refill"
    for key in ("beam_size", "finished"):
        assert "Other keys differ too" in (tmp_path / f"plots/axis-{key}.svg").read_text()
    assert not (tmp_path / "plots/heat-map.svg").exists()

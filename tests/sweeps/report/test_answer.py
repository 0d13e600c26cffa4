"""The answer can be used as it stands."""

import shlex
from dataclasses import replace

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from msgspec.structs import asdict
from rich.cells import cell_len

from decoding.presets import resolve
from sweeps.plan.quotes import for_hydra
from sweeps.records.options import AnalysisOptions
from sweeps.records.summary import Confirmation, Edge, ReplicateSummary
from sweeps.report.overrides import overrides, typed
from sweeps.report.tables.paper import paper_table
from sweeps.report.terminal import deployment_lines
from sweeps.report.text.advice import answer, remarks
from sweeps.report.view import View
from tests.sweeps.analysis.synthetic import grid_of, publish, spoil
from tests.sweeps.report.samples import REFERENCES, speech_sweep, view_of, widths_sweep


@pytest.mark.parametrize(
    "settings",
    [
        {"stop_at": [",", "\n", "Q: ", "\t", "\\n", "\\\n", "]", "null", "1", "\\"]},
        {"stop_at": "a,b"},
        {"stop_at": " "},
        {"prompt": 'Say "it\'s", in \\text{German} or \\nnot:\n{source}, {other}\\'},
        {"prompt": [{"role": "user", "content": "In German, please:\n{source}"}]},
        {"prompt": "prompts\\new one.txt", "model": "runs/lr=0.1,b (2)/épreuve.pt"},
        {"model": "2024.10", "beam_size": 2, "alpha": 1e-5, "max_len": None},
    ],
)
def test_the_command_line_reads_typed_settings_back(settings):
    words = for_hydra(shlex.split(typed(settings)))[:-1]
    read = OverridesParser.create().parse_overrides(words)
    assert {each.key_or_group: each.value() for each in read} == settings


@pytest.mark.parametrize(
    "given",
    [
        {"strategy": "greedy", "constrain": "logits", "renormalize": True},
        {"strategy": "mbr", "constrain": "logprobs", "renormalize": True},
        {"strategy": "diverse", "groups": 1, "diversity_penalty": 0},
    ],
)
def test_of_two_keys_that_make_each_other_idle_one_is_named(given):
    axes = {key: [value] for key, value in given.items()}
    grid = grid_of(REFERENCES, lambda _: REFERENCES, "torchlingo", **axes)
    view = view_of(grid)
    named = {"preset": "torchlingo"} | overrides(view.summary, view.cells[0])
    assert resolve(**named).canonical() == grid.cells[0].search.canonical()


def sampled(given, **axes):
    def outputs_for(search):
        return spoil(REFERENCES, search.temperature / 2, seed=search.sampling_seed)

    grid = grid_of(REFERENCES, outputs_for, "transformers", strategy=["sample"], **axes)
    swept = [key for key, values in axes.items() if values[1:]]
    return view_of(replace(grid, axes=swept, provenance=grid.provenance | {"given": given}))


def test_a_seed_is_named_only_if_the_user_fixed_it():
    given = ["strategy", "top_k", "sampling_seed"]
    view = sampled(given, temperature=[0.5, 1], top_k=[5], sampling_seed=[3])
    assert overrides(view.summary, view.use)["sampling_seed"] == 3
    stated = paper_table(view).title.replace(".", " ").split()
    assert {"strategy=sample", "top_k=5", "top_p=1", "sampling_seed=3"} <= set(stated)

    view = sampled(given, temperature=[0.5, 1], sampling_seed=[3, 4])
    assert "sampling_seed" not in overrides(view.summary, view.use)


@pytest.mark.parametrize("presets", [{}, {"a": "transformers", "b": "torchlingo"}])
def test_a_study_leaves_each_model_its_own_preset(presets):
    summary = sampled(["strategy"], temperature=[0.5, 1]).summary
    for cell in summary.cells:
        del cell.settings["model"]
    summary.provenance["models"] = [
        {"name": name, "preset": presets.get(name, "transformers")} for name in "ab"
    ]
    for name in "ab":
        own = {"model": name} | ({"preset": presets[name]} if presets else {})
        summary.replicates.append(ReplicateSummary(name, name, name, "", "", own, 50, [0, 0], None))
    view = View(summary)
    assert overrides(summary, view.use) == {"strategy": "sample", "temperature": 0.5}
    assert f"preset={','.join(presets.values()) or 'transformers'} " in paper_table(view).title


@pytest.mark.parametrize("label", ["BLEU", "terminology_recall_v2"])
@pytest.mark.parametrize("second_set", [None, "test.tsv", "newstest2021.reference-B.en-de.tsv"])
def test_no_line_after_the_overrides_is_wider_than_the_screen(label, second_set):
    summary = view_of(widths_sweep(), max_cost=5.0).summary
    found, keys = summary.recommendation, ["no_repeat_ngram_size", "repetition_penalty"]
    found.edges = [Edge(key, 2, "largest") for key in ("beam_size", "alpha", "max_len", *keys)]
    summary.metrics["bleu"].label, summary.cost_kind = label, "throughput"
    gain = summary.against_baseline()[found.use]["bleu"]
    if second_set:
        scores = {"score": 50, "baseline_score": 30, "signature": summary.metrics["bleu"].signature}
        summary.confirmation = Confirmation(
            **asdict(gain), data=second_set, sentences=100, shared=2, **scores
        )
    view = View(summary)
    lines = answer(view)
    assert len(lines) == 4 and max(map(cell_len, lines)) <= 100
    assert all(view.signed(each) in lines[1] for each in (gain.delta, gain.joint_low))
    assert "batch time" in lines[1] or second_set
    assert all(edge.axis in " ".join(lines + remarks(view)) for edge in found.edges)


@pytest.mark.slow
@pytest.mark.parametrize("is_speech", [False, True])
def test_the_deploy_command_is_given_the_test_sets_inputs(is_speech, tmp_path):
    outputs = speech_sweep(tmp_path) if is_speech else widths_sweep()
    folder = tmp_path / "my sweep"
    publish(outputs, AnalysisOptions(report=False), folder)
    script = folder / "deploy/run.py"
    _, _, runs, _, reads = shlex.split(deployment_lines(view_of(outputs), script)[0])
    inputs = [outputs.corpus.clips[0].path] if is_speech else outputs.corpus.sources
    assert runs == str(script)
    assert (tmp_path / reads).read_text("utf-8").splitlines() == inputs

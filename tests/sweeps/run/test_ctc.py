"""A CTC model from its files to its deployed script."""

import itertools
import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
import torch
import transformers

import decoding
from decoding import CtcSettings, InputError, Settings, resolve
from decoding.audio import AudioSource
from decoding.ctc.settings import CTC_ONLY_KEYS
from sweeps.analysis.costs import work_of
from sweeps.analysis.scored_sweep import ScoredSweep
from sweeps.analyze import analyze
from sweeps.cli.hydra_app import main
from sweeps.deploy import caveat, write_deployment
from sweeps.folder import read_folder, read_summary
from sweeps.records.options import AnalysisOptions
from sweeps.tracking.runs import cell_runs
from tests.decoding.ctc.toys import save_arpa, save_noise, save_wav2vec2

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_wav2vec2(tmp_path_factory.mktemp("ctc") / "model")


@pytest.fixture
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shapes = [(0.3, 16_000), (0.5, 44_100), (0.001, 16_000), (0.4, 8_000)]
    files = [save_noise(f"{i}.wav", seconds, i, rate) for i, (seconds, rate) in enumerate(shapes)]
    rows = (json.dumps({"audio_filepath": file, "text": "Ab ba, a."}) for file in files)
    Path("test.jsonl").write_text("\n".join(rows))
    save_arpa(Path("lm.arpa"))
    return files


@pytest.fixture
def speak(folder, clips):
    numbers = itertools.count()

    def run(line):
        out = Path(f"out{next(numbers)}")
        usual = f"model={folder} data=test.jsonl seeds=1 tracking=false report=false out={out}"
        main(["-m", *usual.split(), *line.split()])
        return out

    return run


@pytest.fixture
def heard(monkeypatch):
    """The clips that the model has run on."""
    clips, read = [], AudioSource.samples
    monkeypatch.setattr(AudioSource, "samples", lambda *a: clips.append(a[0]) or read(*a))
    return clips


def texts(out):
    return [cell.hypotheses for cell in read_folder(out).cells]


def save_parakeet(folder):
    from tokenizers import Tokenizer, decoders, models

    names = ["<unk>", "▁a", "▁ab", "b", "é", "▁", "<pad>"]
    backend = Tokenizer(models.BPE({name: i for i, name in enumerate(names)}, []))
    backend.decoder = decoders.Metaspace()
    special = {"unk_token": "<unk>", "pad_token": "<pad>"}
    transformers.ParakeetTokenizer(tokenizer_object=backend, **special).save_pretrained(folder)
    # Parakeet's own extractor needs librosa. This one stacks two frames into its 80 features.
    transformers.SeamlessM4TFeatureExtractor(num_mel_bins=40).save_pretrained(folder)
    encoder = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    encoder |= {"intermediate_size": 16, "subsampling_conv_channels": 4}
    config = transformers.ParakeetCTCConfig(vocab_size=7, pad_token_id=6, encoder_config=encoder)
    torch.manual_seed(0)
    model = transformers.ParakeetForCTC(config).eval().requires_grad_(False)
    # As it starts, every frame would get one label.
    for weight in (weight for weight in model.parameters() if weight.dim() > 1):
        torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    model.ctc_head.bias -= model(torch.randn(1, 400, 80)).logits[0].mean(0)
    model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("has_pieces", [False, True])
def test_greedy_search_gives_transformers_text(folder, tmp_path, has_pieces):
    folder = save_parakeet(tmp_path / "parakeet") if has_pieces else folder
    clip = save_noise(tmp_path / "clip.wav", 3, seed=0)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    inputs = extractor(soundfile.read(clip)[0], sampling_rate=16_000, return_tensors="pt")
    best = transformers.AutoModelForCTC.from_pretrained(folder)(**inputs).logits[0].argmax(-1)
    theirs = transformers.AutoTokenizer.from_pretrained(folder).decode(best.tolist())
    expected = " ".join(theirs.replace("<unk>", " ⁇ " if has_pieces else "⁇").split())
    model = decoding.load_model(folder)
    assert decoding.decode(model, [clip], [CtcSettings("greedy")]).texts == [[expected]]
    assert " " in expected
    with pytest.raises(InputError, match="CtcSettings"):
        decoding.decode(model, [clip], [Settings()])


def test_a_configuration_may_name_another_blank_than_the_padding(folder, tmp_path):
    config = shutil.copytree(folder, tmp_path / "copy") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"blank_token_id": 3}))
    assert decoding.load_model(config).network.labels.blank == 3


def test_the_model_runs_once_for_any_number_of_grids(speak, heard, monkeypatch):
    first = texts(speak("lm=lm.arpa lm_weight=0,1"))
    assert len(heard) == 4 and first[0] != first[1]
    with monkeypatch.context() as patch:
        patch.setattr(transformers.Wav2Vec2ForCTC, "__init__", None)  # nor is it loaded
        second = texts(speak("lm=lm.arpa lm_weight=1,2"))
    assert len(heard) == 4 and second[0] == first[1]

    damaged = next(Path("results/store.db.frames").rglob("*.npz"))
    content = bytearray(damaged.read_bytes())
    content[len(content) // 2] ^= 1
    damaged.write_bytes(content)
    speak("beam_size=3")
    assert len(heard) == 5
    assert texts(speak("lm=lm.arpa lm_weight=1,2 reuse=false")) == second
    assert len(heard) == 9


def test_outputs_are_stored_under_the_ngrams_content(speak, capsys):
    first = texts(speak("lm=lm.arpa"))
    shutil.copy("lm.arpa", "copy.arpa")
    assert texts(speak("lm=copy.arpa")) == first
    assert "4 of 4 outputs come from the store" in capsys.readouterr().out
    save_arpa(Path("lm.arpa"), seed=1)
    assert texts(speak("lm=lm.arpa")) != first
    assert "from the store" not in capsys.readouterr().out


def test_a_sweep_of_weights_says_that_it_lacks_an_ngram_model(speak, clips, capsys, monkeypatch):
    [heard] = texts(speak("beam_size=100"))  # as references, so that WER can decide
    rows = ({"audio_filepath": file, "text": text} for file, text in zip(clips, heard, strict=True))
    Path("test.jsonl").write_text("\n".join(map(json.dumps, rows)))
    monkeypatch.setattr("decoding.ctc.fit._LEAST_KNOWN", 0)  # of such references' words
    for keys, lacks in {"": True, "beam_size=10,100": True, "lm=null,lm.arpa": False}.items():
        speak(f"lm_weight=0,1 cost=work {keys}")
        closing = " ".join(capsys.readouterr().out.split())
        assert ("To tune lm_weight, add an n-gram model" in closing) == lacks


def test_a_folder_has_only_ctcs_keys_and_repeats_itself(speak):
    out = speak("lm=null,lm.arpa word_bonus=0,3 strategy=greedy,beam n_best=2")
    summary = read_summary(out)
    assert sum(cell.same_as is None for cell in summary.cells) == 4
    params = cell_runs(summary, out)[-1].params
    assert (params["lm"], params["preset"], params["beam_size"]) == (
        "lm.arpa",
        "pyctcdecode",
        "100",
    )
    assert "alpha" not in params
    assert list(out.glob("hypotheses/*.nbest.jsonl"))
    shutil.copy(out / "config.yaml", "again.yaml")
    main(["-cd", ".", "-cn", "again", "tracking=false", "report=false", "out=again"])
    assert texts("again") == texts(out)
    analyze(out, report=False)
    assert read_summary(out).provenance == summary.provenance


def test_frames_compare_with_a_decoders_rows_only_as_work(speak):
    outputs = read_folder(speak("beam_size=1,50 cost=work"))
    first, second = outputs.cells
    mixed = replace(outputs, cells=[first, replace(second, search=Settings())])
    assert work_of(ScoredSweep(mixed, AnalysisOptions())) == [1, 1]
    del first.measures["work"]
    assert work_of(ScoredSweep(outputs, AnalysisOptions())) == [1, 1]
    assert work_of(ScoredSweep(mixed, AnalysisOptions())) is None


def test_a_text_sweep_has_none_of_ctcs_keys(sweep):
    assert sweep().cells[0].settings.keys().isdisjoint(CTC_ONLY_KEYS)


def test_the_script_gives_each_cells_outputs(speak, clips):
    pytest.importorskip("pyctcdecode")
    out = speak("lm=null,lm.arpa strategy=greedy,beam prune_margin=null,4 unknown_penalty=1")
    summary = read_summary(out)
    for cell, expected in zip(summary.cells, texts(out), strict=True):
        if not cell.same_as:
            assert caveat(summary, cell) == ""
            assert runpy.run_path(write_deployment(summary, cell, out))["decode"](clips) == expected


def test_rules_that_pyctcdecode_lacks_get_no_script(speak):
    summary = read_summary(speak("preset=none,pyctcdecode endings=joined"))
    without_preset, with_preset = (caveat(summary, cell) for cell in summary.cells)
    assert "Tune under preset=pyctcdecode" in without_preset
    assert "no setting for endings=joined" in with_preset


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("alpha=0,1", "weight is lm_weight"),
        ("temperature=2", "temperature does not apply to CTC"),
        ("strategy=sample", "not one of greedy, beam"),
        ("preset=transformers", "Use preset=pyctcdecode"),
        ("langs=en-de", "only transcribes"),
        ("precision=int8", "not available"),
        ("lm=absent.arpa", "Cannot read lm=absent.arpa"),
        ("lm=upper.arpa", "writes lower case"),
        ("lm=foreign.arpa", "knows only 0%"),
    ],
)
def test_what_does_not_fit_is_refused_before_decoding(speak, heard, capsys, line, message):
    save_arpa(Path("upper.arpa"), words=["AB", "BA", "A"])
    save_arpa(Path("foreign.arpa"), words=["bb", "éé"])
    with pytest.raises(SystemExit) as stop:
        speak(line)
    assert message in f"{stop.value} {capsys.readouterr().err}"
    assert not heard


@pytest.mark.parametrize("keys", [{"lm": "a.arpa"}, {"preset": "pyctcdecode"}])
def test_another_kind_of_model_refuses_ctcs_keys(keys):
    with pytest.raises(InputError, match="applies only to a CTC model"):
        resolve(checkpoint={}, **keys)


def test_decoding_stops_when_told(folder, clips):
    model, done = decoding.load_model(folder), []
    sources = model.tokenizer.encode(clips * 10)
    for each in decoding.decode_sources(
        model, sources, [CtcSettings()], workers=1, until=lambda: bool(done)
    ):
        done.append(each.index)
    assert done == list(range(len(done))) and 0 < len(done) < 5


def test_a_choice_among_the_beams_needs_no_new_search(speak, folder, clips):
    speak("beam_size=6 n_best=6")
    chosen = read_folder(speak("strategy=mbr,rerank judge=logprob beam_size=6"))
    library = decoding.decode(decoding.load_model(folder), clips, [c.search for c in chosen.cells])
    assert (chosen.model_rows, [cell.hypotheses for cell in chosen.cells]) == (0, library.texts)

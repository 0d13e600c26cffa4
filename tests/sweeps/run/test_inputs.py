"""What reaches the model, and what the preview says of it."""

import json
from pathlib import Path

from decoding.models.tokenizer import FramedTokenizer
from tests.decoding.models.tiny import save_tiny_model


def test_a_source_reaches_the_model_with_its_line_breaks(sweep, sources, monkeypatch):
    given, encode = [], FramedTokenizer.encode
    monkeypatch.setattr(
        FramedTokenizer,
        "encode",
        lambda self, texts, *rest: given.append(list(texts)) or encode(self, texts, *rest),
    )
    broken = [source.replace(" ", "\n", 1) for source in sources]
    for texts in (sources, broken):
        Path("src.txt").write_text("\n".join(json.dumps({"source": text}) for text in texts))
        assert sweep().corpus.sources == texts
        assert texts in given


def test_the_preview_names_a_prompt_that_ends_in_a_space(sweep, tmp_path, capsys):
    Path("spaced.txt").write_text("{source} Answer: \n")
    Path("plain.txt").write_text("{source} Answer:\n")
    model = save_tiny_model(tmp_path / "gpt2", "gpt2")
    sweep(f"model={model} prompt=spaced.txt,plain.txt dry_run=true", read=False)
    [warning] = (line for line in capsys.readouterr().out.splitlines() if "in a space" in line)
    assert "spaced.txt" in warning

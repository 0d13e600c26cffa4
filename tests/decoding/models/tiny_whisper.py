"""A small random Whisper, and recordings for it."""

import numpy as np
import torch
import transformers

SECONDS = 30
LANGUAGES, TASKS = ("en", "de", "jw"), ("translate", "transcribe")


def save_tiny_whisper(folder):
    letters = list("abcdefghijklmnopqrstuvwxyzĠ")
    names = ["endoftext", "startoftranscript", *LANGUAGES, *TASKS, "startoflm", "startofprev"]
    special = [f"<|{name}|>" for name in (*names, "nospeech", "notimestamps")]
    ids = {token: index for index, token in enumerate(letters + special)}
    tokenizer = transformers.WhisperTokenizer(ids, [], extra_special_tokens=special[1:])
    tokenizer.save_pretrained(folder)

    eos = ids["<|endoftext|>"]
    tokens = dict.fromkeys(("eos_token_id", "pad_token_id", "bos_token_id"), eos)
    tokens["decoder_start_token_id"] = eos + 1
    sizes = {"vocab_size": len(ids), "d_model": 16, "max_target_positions": 24}
    for side, layers in (("encoder", 1), ("decoder", 2)):
        sizes |= {f"{side}_layers": layers, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 24}
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(1)
        config = transformers.WhisperConfig(**tokens, **sizes, begin_suppress_tokens=None)
        model = transformers.WhisperForConditionalGeneration(config)
        for weight in model.parameters():
            if weight.dim() == 1:  # with mixed signs, or tied embeddings would repeat one token
                weight.add_(0.1 * torch.randn_like(weight)).mul_(torch.randn_like(weight).sign())
            else:
                weight.normal_(std=0.4 if weight.dim() == 2 else 0.15)
        model.proj_out.weight[eos] *= 1.5
    model.generation_config = transformers.GenerationConfig(
        **tokens,
        max_length=24,
        suppress_tokens=[1, 5, *range(eos + 1, len(ids))],
        begin_suppress_tokens=[*range(6, 20), eos],
        no_timestamps_token_id=len(ids) - 1,
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": ids[f"<|{code}|>"] for code in LANGUAGES},
        task_to_id={task: ids[f"<|{task}|>"] for task in TASKS},
    )
    model.save_pretrained(folder)
    transformers.WhisperFeatureExtractor().save_pretrained(folder)
    return folder


def save_recordings(folder, count=5):
    """Tones in noise, long enough that the silence after them does not make all clips alike."""
    import soundfile

    rng, paths = np.random.default_rng(0), []
    for number in range(count):
        times = np.arange(rng.integers(10, SECONDS) * 16_000) / 16_000
        noise = rng.normal(0, 10.0 ** rng.uniform(-4, -1), len(times))
        paths.append(str(folder / f"{number}.wav"))
        soundfile.write(paths[-1], np.sin(times * rng.uniform(500, 30_000)) / 2 + noise, 16_000)
    return paths

"""Small random checkpoints in Hugging Face's format, made without the network."""

import io
import json
from functools import cache
from pathlib import Path

import sentencepiece
import torch
import transformers
from tokenizers import pre_tokenizers

FAST_FAMILIES = ("t5", "flan-t5", "mt5", "marian", "bart", "mbart", "mbart50", "m2m100", "nllb")
LANGUAGE_MODELS = ("llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "gpt2")
GENERAL_FAMILIES = ("pegasus", "gpt_neox")
POSITIONS = 256

# Model-written.
SENTENCES = [
    "A dog runs.",
    "Two children play with a red ball in the quiet garden, and their father watches.",
    "Hello",
    "The train to Berlin leaves at 9:45, doesn't it?",
    "Ein Hund läuft über die große Wiese.",
    "Zwei Kinder spielen im Garten mit einem roten Ball!",
]
CHAT_TEMPLATE = "{% for m in messages %}<s>{{ m.content }}</s>{% endfor %}<s>Answer:"


def save_tiny_model(folder, family="t5", *, seed=0, generation=None, **config):
    """Write a seeded random model and its tokenizer, and return the folder.

    `generation` adds to its generation settings, and `config` to its configuration.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = _tokenizer(family, folder)
    size = max(tokenizer.get_vocab().values()) + 1
    if family == "m2m100":
        size = max(size, *tokenizer.lang_token_to_id.values()) + 1
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        model = _model(family, tokenizer, size, config)
        _randomize(model, tokenizer.eos_token_id)
    for key, value in {**_GENERATION.get(family, {}), **(generation or {})}.items():
        setattr(model.generation_config, key, value)
    model.generation_config._from_model_config = False
    transformers.logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_adapter(model, folder, base=None, **options):
    """Write a seeded random LoRA for the model in the folder `model`, and return `folder`."""
    import peft

    has_encoder = transformers.AutoConfig.from_pretrained(model).is_encoder_decoder
    kind = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    with torch.random.fork_rng():
        torch.manual_seed(0)
        adapted = peft.get_peft_model(
            kind.from_pretrained(model), peft.LoraConfig(init_lora_weights=False, **options)
        )
        for name, weight in adapted.named_parameters():
            if weight.requires_grad and "lora_" not in name:  # these start as the base's
                weight.data = weight.float() + 0.1 * torch.randn(weight.shape)
    adapted.peft_config["default"].base_model_name_or_path = base or str(model)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return folder


# Windows are shorter than the prompts, and caps low enough to matter.
_GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 12, "final_logit_softcapping": 6.0}
_WINDOWS = {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]}
_LANGUAGE_MODELS = {
    "mistral": {"sliding_window": 40},
    "qwen2": {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    "qwen3": {"head_dim": 16, "tie_word_embeddings": True},
    "gemma2": _GEMMA | _WINDOWS | {"attn_logit_softcapping": 3.0},
    "gemma3_text": _GEMMA | _WINDOWS | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
}
_GENERATION = {
    "marian": {"bad_words_ids": [[0]], "forced_eos_token_id": 1, "renormalize_logits": True},
    "bart": {"forced_bos_token_id": 0, "forced_eos_token_id": 2},
}


@cache
def sentencepiece_model():
    """A serialized model whose first pieces are <pad>, </s> and <unk>."""
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*SENTENCES, "abcdefghijklmnopqrstuvwxyz"]),
        model_writer=proto,
        vocab_size=80,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        minloglevel=2,
        num_threads=1,
    )
    return proto.getvalue()


def _tokenizer(family, folder):
    splitter = sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model())
    scored = [(splitter.id_to_piece(i), splitter.get_score(i)) for i in range(len(splitter))]
    fairseq = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")] + scored[3:]

    def numbered(tokens):
        return {token: index for index, token in enumerate(tokens)}

    def write(vocabulary, spm):
        (folder / "vocab.json").write_text(json.dumps(numbered(dict(vocabulary))))
        (folder / spm).write_bytes(sentencepiece_model())
        return str(folder / "vocab.json"), str(folder / spm)

    if family in ("t5", "flan-t5", "mt5", "pegasus"):
        return transformers.T5Tokenizer(vocab=scored, extra_ids=0, model_max_length=POSITIONS)
    if family == "marian":
        vocab, source = write(scored, "source.spm")
        return transformers.MarianTokenizer(source, write(scored, "target.spm")[1], vocab)
    if family == "m2m100":
        return transformers.M2M100Tokenizer(*write(fairseq, "sentencepiece.bpe.model"))
    if family in ("mbart", "mbart50"):
        kind = transformers.MBartTokenizer if family == "mbart" else transformers.MBart50Tokenizer
        codes = ("en_XX", "de_DE", "fr_XX", "ro_RO", "zh_CN", "<mask>")
        return kind(vocab=fairseq + [(code, 0.0) for code in codes])
    if family == "nllb":
        codes = ["eng_Latn", "deu_Latn", "zho_Hans", "zho_Hant", "ace_Arab", "ace_Latn"]
        letters = [piece for piece, _ in fairseq if len(piece) == 1 or piece.startswith("<")]
        return transformers.NllbTokenizer(numbered(letters), [], extra_special_tokens=codes)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocab = numbered(["<s>", "<pad>", "</s>", "<unk>", *alphabet, "<mask>"])
    if family == "bart":
        return transformers.BartTokenizer(vocab=vocab, merges=[])
    specials = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>", "unk_token": "<unk>"}
    template = {"chat_template": CHAT_TEMPLATE} if family != "gpt2" else {}
    return transformers.GPT2Tokenizer(vocab=vocab, merges=[], **specials, **template)


def _model(family, tokenizer, size, overrides):
    pad, eos = tokenizer.pad_token_id, tokenizer.eos_token_id
    config = {"vocab_size": size, "pad_token_id": pad, "eos_token_id": eos}
    kind = {"flan-t5": "t5", "mbart50": "mbart", "m2m100": "m2m_100", "nllb": "m2m_100"}
    kind = kind.get(family, family)
    if kind in (*LANGUAGE_MODELS, "gpt_neox"):
        config |= {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
        config |= {"max_position_embeddings": POSITIONS, "bos_token_id": 0}
        config |= {"num_key_value_heads": 2, "intermediate_size": 48} if kind != "gpt2" else {}
        config |= _LANGUAGE_MODELS.get(kind, {})
        config = transformers.AutoConfig.for_model(kind, **config | overrides)
        return transformers.AutoModelForCausalLM.from_config(config)
    if kind in ("t5", "mt5"):
        config |= {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_layers": 2, "num_heads": 3}
        config |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20}
        config |= {"decoder_start_token_id": pad}
        if family == "flan-t5":
            config |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    else:
        config |= {"d_model": 32, "max_position_embeddings": POSITIONS}
        config |= {"scale_embedding": kind != "bart", "forced_eos_token_id": None}
        config |= {"decoder_start_token_id": pad if kind in ("marian", "pegasus") else eos}
        config |= {"activation_function": "swish"} if kind == "marian" else {}
        for side in ("encoder", "decoder"):
            config |= {f"{side}_layers": 2, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 48}
    config = transformers.AutoConfig.for_model(kind, **config | overrides)
    return transformers.AutoModelForSeq2SeqLM.from_config(config)


def _randomize(model, eos):
    """Make every weight matter, outputs vary with the source, and most of them end."""
    shrinks_output = getattr(model.config, "scale_decoder_outputs", False)
    for name, weight in model.named_parameters():
        if not weight.requires_grad:
            continue
        if weight.dim() == 1:  # biases start at 0 and normalizations at 1, which would hide mix-ups
            weight.add_(torch.randn_like(weight) * 0.1)
            weight.mul_(torch.randn_like(weight).sign())  # or tied embeddings repeat one token
        elif "relative_attention_bias" in name or (name == "shared.weight" and shrinks_output):
            weight.normal_()
        else:
            weight.normal_(std=0.1 if name.endswith(".q.weight") else 0.25)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(std=0.3)
    model.get_output_embeddings().weight[eos] *= 2

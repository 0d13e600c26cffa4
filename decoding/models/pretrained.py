"""A checkpoint as transformers and peft load it. Importing this takes seconds."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import torch
import transformers

from decoding.errors import InputError
from decoding.models.checkpoint import Checkpoint, Tensors
from decoding.models.files import summary

_NARROW = {"hidden_size": 32, "intermediate_size": 48, "n_inner": 48, "head_dim": 8}
_NARROW |= {"num_attention_heads": 4, "num_key_value_heads": 2}
_NARROW |= {"vocab_size": 64, "pad_token_id": 0}
# An encoder-decoder's configuration takes the first to mean its encoder's.
_DEPTHS = "num_hidden_layers", "num_decoder_layers", "decoder_layers"


def open_tokenizer(checkpoint: Checkpoint, **options: Any) -> Any:
    try:
        with quiet():
            return checkpoint.from_pretrained(transformers.AutoTokenizer, **options)
    except Exception as error:  # each tokenizer fails in its own way
        checkpoint.check_small_files()
        raise InputError(
            f"The tokenizer of {checkpoint.name} did not load ({summary(error)}). "
            "Save or download its files again; code that comes with a model is never run."
        ) from error


def open_feature_extractor(checkpoint: Checkpoint) -> Any:
    try:
        with quiet():
            return checkpoint.from_pretrained(transformers.AutoFeatureExtractor)
    except Exception as error:  # some need a package of their own, such as librosa
        raise InputError(
            f"The feature extractor of {checkpoint.name} did not load ({summary(error)})."
        ) from error


def text_config(checkpoint: Checkpoint) -> dict[str, Any]:
    """A language model's configuration, with defaults filled in and old keys brought up to date."""
    return _config(checkpoint).get_text_config().to_dict()


def open_model(checkpoint: Checkpoint, dtype: torch.dtype, depth: int | None = None) -> Any:
    """On the CPU, with any adapter beside the weights. Or only each stack's first layers, bare."""
    model = _open_base(checkpoint, dtype, config=_shallow(checkpoint, depth) if depth else None)
    if checkpoint.adapter and not depth:
        model = _adapt(model, checkpoint.adapter, checkpoint.name).get_base_model()
    return model.eval().requires_grad_(False)


def _shallow(checkpoint: Checkpoint, depth: int) -> Any:
    config = _config(checkpoint)
    text = config if checkpoint.has_encoder else config.get_text_config()
    for key in filter(partial(hasattr, text), _DEPTHS):
        setattr(text, key, min(getattr(text, key), depth))
    if getattr(text, "layer_types", None):
        text.layer_types = text.layer_types[:depth]
    return config


def narrow_twin(checkpoint: Checkpoint) -> Any:
    """A language model with all of this one's layers and options, but small and random."""
    config = _config(checkpoint).get_text_config()
    config.update(_NARROW)
    if getattr(config, "sliding_window", None):
        config.sliding_window = 24  # so that a short text shows which layers have one
    with quiet():
        twin = transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.float32, attn_implementation="eager"
        )
    seeded = torch.Generator().manual_seed(0)
    for weight in twin.eval().requires_grad_(False).parameters():
        noise = 0.1 * torch.randn(weight.shape, generator=seeded)
        weight.copy_(weight + noise if weight.dim() == 1 else noise)  # a norm stays near its start
    return twin


def whisper_logprobs(model: Any, samples: Any, tokens: list[int]) -> torch.Tensor:
    """[tokens, vocabulary]: what follows each of the decoder's tokens."""
    extractor = transformers.WhisperFeatureExtractor(model.config.num_mel_bins)
    heard = 2 * extractor.hop_length * model.config.max_source_positions
    inputs = extractor(
        samples, sampling_rate=extractor.sampling_rate, max_length=heard, return_tensors="pt"
    )
    return model(**inputs, decoder_input_ids=torch.tensor([tokens])).logits[0].log_softmax(dim=1)


def merged_tensors(checkpoint: Checkpoint, dtype: torch.dtype) -> Tensors:
    """The base is held in `dtype`. The adapter is added in float32, when a layer is read."""
    from peft.utils import AuxiliaryTrainingWrapper

    assert checkpoint.adapter
    base = _open_base(checkpoint, dtype)
    names = set(base.state_dict())
    adapted = _adapt(base, checkpoint.adapter, checkpoint.name)
    whole = [part for part in base.modules() if isinstance(part, AuxiliaryTrainingWrapper)]
    if whole and dtype != torch.float32:  # they were rounded to the base's type on loading
        torch.nn.ModuleList(whole).float()
        with quiet():
            adapted.load_adapter(str(checkpoint.adapter.folder), "default", torch_device="cpu")
    if (readers := merged_readers(base)).keys() != names:
        raise NotImplementedError("The adapter changes which layers the model has.")
    return Tensors(readers)


def merged_readers(model: Any) -> dict[str, Callable[[], torch.Tensor]]:
    """The tensors of a model that peft has adapted, as the base names them. It is left as it is."""
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils import AuxiliaryTrainingWrapper

    def merged(layer: Any, parameter: str) -> torch.Tensor:
        with quiet():
            layer = deepcopy(layer).float()
            layer.unmerge() if layer.disable_adapters else layer.merge()
        return getattr(layer.get_base_layer(), parameter).detach()

    readers: dict[str, Callable[[], torch.Tensor]] = {}
    adapted: tuple[str, ...] = ()
    for name, part in model.named_modules():
        if name.startswith(adapted):
            continue
        if isinstance(part, BaseTunerLayer):
            own = part.get_base_layer().state_dict()
            readers |= {f"{name}.{key}": partial(merged, part, key) for key in own}
        elif isinstance(part, AuxiliaryTrainingWrapper):  # trained whole, or single tokens of it
            module = part.original_module
            if not part.disable_adapters:
                with quiet():
                    module = deepcopy(part).unload_and_optionally_merge_module(True, False, None)
            readers |= {f"{name}.{key}": value.detach for key, value in module.state_dict().items()}
        else:
            continue
        adapted += (f"{name}.",)
    state = model.state_dict(keep_vars=True)
    return readers | {name: state[name].detach for name in state if not name.startswith(adapted)}


def _config(checkpoint: Checkpoint) -> Any:
    with quiet():
        return checkpoint.from_pretrained(transformers.AutoConfig)


@contextmanager
def _without_hub_kernels() -> Iterator[None]:
    """transformers can fetch compiled kernels from the hub. A user's own choice stands."""
    with ExitStack() as ending:
        if "USE_HUB_KERNELS" not in os.environ:
            os.environ["USE_HUB_KERNELS"] = "NO"
            ending.callback(os.environ.pop, "USE_HUB_KERNELS")
        yield


@_without_hub_kernels()
def _open_base(checkpoint: Checkpoint, dtype: torch.dtype, **options: Any) -> Any:
    kind: Any = transformers.AutoModelForCausalLM
    if checkpoint.has_encoder:
        kind = transformers.AutoModelForSeq2SeqLM
    if checkpoint.is_whisper:
        kind = transformers.AutoModelForSpeechSeq2Seq
    if checkpoint.is_ctc:
        kind = transformers.AutoModelForCTC
    try:
        with quiet():
            model, report = checkpoint.from_pretrained(
                kind,
                # Finding an adapter, it would apply it and say nothing of missing base tensors.
                adapter_kwargs={"subfolder": "no adapter"},
                dtype=dtype,
                weights_only=True,
                attn_implementation=None,  # a configuration's own can name code on the hub
                experts_implementation=None,
                output_loading_info=True,
                **options,
            )
    except Exception as error:  # each architecture and file format fails in its own way
        checkpoint.tensors()  # names a damaged file, if that is the cause
        raise InputError(
            f"transformers could not load {checkpoint.name} ({summary(error)}). If its files are "
            "whole, wrap it as model=module:factory: code that comes with a model is never run."
        ) from error
    # transformers computes sinusoidal tables, and fills any other gap with random numbers.
    tables = [name for name, part in model.named_modules() if "Sinusoidal" in type(part).__name__]
    needed = {key for key in report["missing_keys"] if "masked_spec_embed" not in key}  # training's
    if missing := needed - {f"{name}.weight" for name in tables}:
        advice = "Save or download the whole model again."
        if wrapped := [key for key in report["unexpected_keys"] if key.endswith(tuple(missing))]:
            advice = (
                f"Its tensors have longer names, such as {min(wrapped)}. Save it without a "
                "wrapper such as torch.compile's, with its save_pretrained."
            )
        raise InputError(
            f"{checkpoint.name} has no tensor {min(missing)}, which it needs to generate text. "
            + advice
        )
    return model


def _adapt(model: Any, adapter: Checkpoint, base: str) -> Any:
    from peft import PeftModel

    try:
        with quiet():
            # Of tensors that fit no layer, peft only warns, and the base would run unchanged.
            warnings.filterwarnings("error", ".*adapter keys")
            return PeftModel.from_pretrained(model, adapter.folder, torch_device="cpu")
    except Exception as error:
        reason = summary(error)
        if "size mismatch" in str(error):
            reason = "their sizes differ, as when tokens were added"
        raise InputError(
            f"peft could not apply the adapter in {adapter.name} to {base} ({reason}). "
            "Check that this is its base, or save the result of merge_and_unload and give that."
        ) from error


@contextmanager
def quiet() -> Iterator[None]:
    """Without progress bars, loading reports and warnings: we say what matters of them."""
    log = transformers.logging
    verbosity, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        log.set_verbosity(verbosity)
        if had_bars:
            log.enable_progress_bar()

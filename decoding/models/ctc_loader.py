"""Hugging Face's CTC models. The weights, and transformers, load only when a clip needs them."""

import re
from functools import partial
from importlib.metadata import version
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.overrides import TorchFunctionMode

from decoding.audio import AudioSource
from decoding.ctc.labels import Labels
from decoding.ctc.model import Acoustics, Clips, CtcModel, Frames
from decoding.ctc.settings import CtcSettings
from decoding.errors import InputError
from decoding.hardware import explaining_gpu_errors, is_out_of_memory
from decoding.hashes import file_hash, fingerprint
from decoding.kernels.devices import kernels_for
from decoding.models.checkpoint import Checkpoint
from decoding.models.files import changed, reading, unmapped
from decoding.models.mms import LanguageAdapter, language_adapter
from decoding.models.options import DTYPES, LoadOptions
from decoding.models.packed_linears import can_pack, pack_linears
from decoding.models.token_bytes import from_backend, from_names
from decoding.models.work_estimates import acoustic_size
from decoding.protocol import TokenRules

_LONGEST_SECONDS = 300  # attention's time grows with the square of it
_SHORTEST_SECONDS = 0.1  # less is padded with silence: convolutions need a whole window
_NO_ROOM = "while loading the model. Close other programs"
_UNKNOWN = "⁇"  # how pyctcdecode and NeMo write the unknown label


def load_ctc(checkpoint: Checkpoint, options: LoadOptions) -> CtcModel:
    _check(checkpoint, options)
    processing = [file_hash(path) for path in checkpoint.processor_files()]
    adapter = language_adapter(checkpoint, options.langs)
    content = fingerprint(checkpoint.hashes, processing, adapter and (adapter.name, adapter.hash))
    network = _Network(checkpoint, adapter, options)
    read = partial(_read_labels, checkpoint, adapter, network)
    found = checkpoint.remembered(read, "ctc labels", content, version("transformers"))
    labels = Labels(tuple(map(bytes.fromhex, found["pieces"])), found["blank"])

    architecture = checkpoint.config["model_type"]
    description = f"{architecture}, CTC with {len(labels.pieces):,} labels"
    if language := found["language"]:
        description += f", with its adapter for {language}"
    device = options.device.partition(":")[0]
    return CtcModel(
        Acoustics(labels, network, fingerprint(content, options.precision, device), device),
        Clips(_LONGEST_SECONDS, options.truncate),
        TokenRules((labels.blank,)),
        CtcSettings(),
        description,
        fingerprint(content, labels),
        (checkpoint.adapter or checkpoint).revision,
        preset="pyctcdecode",
        framing={
            "kind": "ctc",
            "architecture": architecture,
            "model": checkpoint.location,
            "adapter": checkpoint.adapter and checkpoint.adapter.location,
            "language": adapter and adapter.name,
            "labels": [piece.decode(errors="replace") for piece in labels.pieces],
            "seconds": [_SHORTEST_SECONDS, _LONGEST_SECONDS],
        },
        reads_audio=True,
        size=acoustic_size(checkpoint),
    )


def _check(checkpoint: Checkpoint, options: LoadOptions) -> None:
    options.require_precision("a CTC model", *DTYPES)
    if options.prompt is not None:
        raise InputError(f"{checkpoint.name} is a CTC model, which takes no prompt.")
    if len(set((options.langs or "").split("-"))) > 1:
        raise InputError(
            f"langs={options.langs} asks for a translation, and a CTC model only transcribes. "
            "Name the language that it writes."
        )
    if not checkpoint.processor_files():
        raise InputError(
            f"{checkpoint.name} has no preprocessor_config.json. Add the one that it was trained "
            f"with: AutoProcessor.from_pretrained(BASE).save_pretrained({str(checkpoint.folder)!r})"
        )


def _read_labels(
    checkpoint: Checkpoint, adapter: LanguageAdapter | None, network: "_Network"
) -> dict[str, Any]:
    """As JSON: what each label adds to a text, by its tokenizer's own rules."""
    from decoding.models.pretrained import open_tokenizer

    _, model = network.parts  # so a bad checkpoint is refused now, and gets no note
    config = model.config.get_text_config().to_dict()
    options = {"target_lang": adapter.name} if adapter else {}
    tokenizer = open_tokenizer(checkpoint.tokenizer_home, **options)

    def join(names: list[str]) -> str:
        return tokenizer.convert_tokens_to_string(names, group_tokens=False)["text"]

    backend = getattr(tokenizer, "backend_tokenizer", None)
    spelled = (from_backend(backend) if backend else from_names(tokenizer.get_vocab(), join)).pieces
    size = config["vocab_size"]
    pieces = [re.sub(rb"\s", b" ", piece) for piece in spelled[:size]]
    pieces += [b"<%d>" % label for label in range(len(pieces), size)]
    if tokenizer.unk_token_id in range(size):
        has_word_pieces = any(piece[:1] == b" " and piece.strip() for piece in pieces)
        pieces[tokenizer.unk_token_id] = (f" {_UNKNOWN} " if has_word_pieces else _UNKNOWN).encode()
    stated = config.get("blank_token_id"), tokenizer.pad_token_id, config.get("pad_token_id")
    blank = next((label for label in stated if label is not None), size)
    if blank >= size:
        raise InputError(
            f"The tokenizer of {checkpoint.name} has no padding token among the model's {size:,} "
            "labels, and that is CTC's blank. Add the tokenizer that it was trained with."
        )
    pieces[blank] = b""
    language = getattr(tokenizer, "target_lang", None)
    return {"pieces": [piece.hex() for piece in pieces], "blank": blank, "language": language}


class _Network:
    def __init__(
        self, checkpoint: Checkpoint, adapter: LanguageAdapter | None, options: LoadOptions
    ) -> None:
        self._checkpoint, self._adapter = checkpoint, adapter
        self._device, self._dtype = options.device, DTYPES[options.precision]
        self._packs, self._loading = can_pack(options), Lock()
        self._parts: Any = None

    @property
    def parts(self) -> Any:
        """The feature extractor and the model."""
        from decoding.models.pretrained import open_feature_extractor

        with self._loading:
            if self._parts is None:
                with self._checkpoint.unchanged(), torch.random.fork_rng(devices=[]):
                    extractor = open_feature_extractor(self._checkpoint)
                    self._parts = extractor, self._packed(extractor) or unmapped(self._opened())
        return self._parts

    def _opened(self) -> Any:
        from decoding.models.pretrained import open_model

        model = open_model(self._checkpoint, self._dtype)
        if adapter := self._adapter:
            with reading(adapter.file):
                model.load_adapter(adapter.name)
            if file_hash(adapter.file) != adapter.hash:
                raise changed(str(adapter.file))
        return model.to(self._device)

    def _packed(self, extractor: Any) -> Any:
        """None if the architecture reads a linear layer's weight directly, as WavLM does."""
        if not self._packs:
            return None
        model = unmapped(pack_linears(self._opened()))
        noise = np.random.default_rng(0).standard_normal(extractor.sampling_rate // 2, np.float32)
        return None if np.isnan(self._frames(extractor, model, noise)).any() else model

    def __call__(self, source: AudioSource) -> Frames:
        try:
            with explaining_gpu_errors(self._device):
                extractor, model = self.parts
                return self._frames(extractor, model, source.samples(extractor.sampling_rate))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            cause = f"on {source.clip}. Split it" if self._parts else _NO_ROOM
            elsewhere = "" if self._device == "cpu" else ", or use device=cpu"
            raise InputError(f"Memory ran out {cause}{elsewhere}.") from error

    def _frames(self, extractor: Any, model: Any, samples: NDArray[np.float32]) -> Frames:
        rate = extractor.sampling_rate
        samples = np.pad(samples, (0, max(round(_SHORTEST_SECONDS * rate) - len(samples), 0)))
        inputs = extractor(samples, sampling_rate=rate, return_tensors="pt")
        with torch.inference_mode(), kernels_for(self._device).settings(), _OwnRandomness():
            logits = model(**inputs.to(self._device, self._dtype)).logits[0]
        return logits.float().log_softmax(-1).cpu().numpy()


class _OwnRandomness(TorchFunctionMode):
    """Layers draw a number each even when not being trained, and threads cannot fork the state."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        own = {"generator": torch.Generator()} if func is torch.rand else {}
        return func(*args, **own | (kwargs or {}))

"""Turn a Whisper model as OpenAI publishes it into CTranslate2's form, with 8-bit weights.

CTranslate2's own converter needs PyTorch just to read the weights, so this module reads them with
safetensors and fills in CTranslate2's model spec itself.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 - it teaches NumPy to read bfloat16
import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer

from reelq.speech import model

_SECONDS_PER_TIME_TOKEN = 0.02


def convert(source: Path, target: Path) -> None:
    try:
        spec = _described(source)
        _Weights(source / model.PUBLISHED_WEIGHTS).fill(spec)
        spec.validate()
    except (KeyError, ValueError, TypeError, SafetensorError):
        raise model.unusable("is not a complete Whisper model") from None
    spec.optimize(quantization="int8_float32")
    target.mkdir()
    spec.save(str(target))
    for file in (*source.glob("tokenizer.json"), *source.glob("preprocessor_config.json")):
        shutil.copyfile(file, target / file.name)


def _described(source: Path) -> Any:
    shape, use = (
        json.loads((source / f"{n}config.json").read_bytes()) for n in ("", "generation_")
    )
    sides, counts = ("encoder", "decoder"), ("layers", "attention_heads")
    spec = WhisperSpec(*(shape[f"{side}_{count}"] for side in sides for count in counts))
    spec.config.suppress_ids = use.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = use.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(use.get("lang_to_id", {}).values())
    layers, heads = shape["decoder_layers"], shape["decoder_attention_heads"]
    spec.config.alignment_heads = _alignment_heads(use.get("alignment_heads") or [], layers, heads)
    numbers = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
    tokens = sorted(numbers, key=numbers.__getitem__)
    times = (n * _SECONDS_PER_TIME_TOKEN for n in range(shape["vocab_size"] - len(tokens)))
    spec.register_vocabulary([*tokens, *(f"<|{time:.2f}|>" for time in times)])
    return spec


def _alignment_heads(listed: list[list[int]], layers: int, heads: int) -> list[list[int]]:
    """Return the [layer, head] pairs of the attention heads that word timestamps are computed from.

    `listed` comes from the model's configuration. A distilled model may list heads of the larger
    model that it was trained from, which it lacks itself. Without a usable list, take every head in
    the later half of the layers, as Whisper's authors do.
    """
    if listed and all(0 <= layer < layers and 0 <= head < heads for layer, head in listed):
        return listed
    return [[layer, head] for layer in range(layers // 2, layers) for head in range(heads)]


class _Weights:
    def __init__(self, file: Path) -> None:
        self.file = file

    def read(self, name: str) -> np.ndarray:
        """Read one tensor as float16, the precision in which Whisper was trained.

        Using float16, and closing the file after each tensor, halves the memory needed.
        """
        with safe_open(self.file, "numpy") as tensors:
            return np.asarray(tensors.get_tensor(f"model.{name}"), np.float16)

    def fill(self, spec: Any) -> None:
        encoder, decoder = spec.encoder, spec.decoder
        self.linear(encoder.conv1, "encoder.conv1")
        self.linear(encoder.conv2, "encoder.conv2")
        decoder.embeddings.weight = self.read("decoder.embed_tokens.weight")
        decoder.projection.weight = decoder.embeddings.weight
        for side, name in ((encoder, "encoder"), (decoder, "decoder")):
            side.position_encodings.encodings = self.read(f"{name}.embed_positions.weight")
            self.norm(side.layer_norm, f"{name}.layer_norm")
            for number, layer in enumerate(side.layer):
                at = f"{name}.layers.{number}"
                self.attention(layer.self_attention, f"{at}.self_attn", ("qkv",))
                if side is decoder:
                    self.attention(layer.attention, f"{at}.encoder_attn", ("q", "kv"))
                self.linear(layer.ffn.linear_0, f"{at}.fc1")
                self.linear(layer.ffn.linear_1, f"{at}.fc2")
                self.norm(layer.ffn.layer_norm, f"{at}.final_layer_norm")

    def attention(self, spec: Any, name: str, groups: tuple[str, ...]) -> None:
        """Fill an attention block. CTranslate2 fuses each group, such as "qkv", into one layer."""
        for layer, group in zip(spec.linear, groups, strict=False):
            layer.weight = np.concatenate([self.read(f"{name}.{x}_proj.weight") for x in group])
            none = np.zeros(len(layer.weight) // len(group), np.float16)  # Keys have no bias.
            biases = [none if x == "k" else self.read(f"{name}.{x}_proj.bias") for x in group]
            layer.bias = np.concatenate(biases)
        self.linear(spec.linear[-1], f"{name}.out_proj")
        self.norm(spec.layer_norm, f"{name}_layer_norm")

    def linear(self, spec: Any, name: str) -> None:
        spec.weight, spec.bias = self.read(f"{name}.weight"), self.read(f"{name}.bias")

    def norm(self, spec: Any, name: str) -> None:
        spec.gamma, spec.beta = self.read(f"{name}.weight"), self.read(f"{name}.bias")

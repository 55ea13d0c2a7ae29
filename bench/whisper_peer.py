"""Time openai-whisper on one file: `whisper_peer.py MODEL_FOLDER SOUND`. It prints JSON.

It runs in an environment of its own, with openai-whisper and safetensors. The weights are those of
the folder, so that both sides have the same. It is given its fastest settings: greedy decoding and
no word times. Starting it and loading the model are not counted.
"""

import json
import sys
import time
from pathlib import Path

import whisper
from safetensors.torch import load_file

RENAMED = {
    "model.": "",
    "layers": "blocks",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
}


def load(folder):
    shape, weights = json.loads((folder / "config.json").read_text()), {}
    audio = ("num_mel_bins", "max_source_positions", "d_model", "encoder_attention_heads")
    text = ("vocab_size", "max_target_positions", "d_model", "decoder_attention_heads")
    sizes = (shape[name] for name in (*audio, "encoder_layers", *text, "decoder_layers"))
    model = whisper.Whisper(whisper.ModelDimensions(*sizes))
    for name, values in load_file(folder / "model.safetensors").items():
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        weights[name] = values
    model.load_state_dict(weights)
    return model


if __name__ == "__main__":
    model, began = load(Path(sys.argv[1])), time.monotonic()
    text = model.transcribe(sys.argv[2], fp16=False)["text"]
    print(json.dumps({"seconds": time.monotonic() - began, "text": text}))

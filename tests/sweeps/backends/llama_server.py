"""Writes a Llama checkpoint as GGUF, and serves it with llama.cpp on the loopback address."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.request import urlopen

import gguf


def write_gguf(path, config, weights, tokenizer, chat_template):
    """`weights` are arrays by transformers' names, and `tokenizer` is from tokenizer.json."""
    writer = gguf.GGUFWriter(path, "llama")
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, special = tokenizer["model"]["vocab"], {t["id"] for t in tokenizer["added_tokens"]}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([3 if token in special else 1 for token in range(len(vocabulary))])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, weight in weights.items():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbouring pairs
            half = config["hidden_size"] // heads // 2
            pairs = weight.reshape(-1, 2, half, weight.shape[1]).swapaxes(1, 2)
            weight = pairs.reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.astype("float32"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def free_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]


@contextmanager
def serving(program, model, *options, port=None):
    """Yields the address that `server=` takes."""
    port = port or free_port()
    command = [program, "-m", model, "--host", "127.0.0.1", "--port", str(port), "-t", "1"]
    with subprocess.Popen([*command, "--log-disable", *options]) as process:
        try:
            while not _is_ready(port):
                assert process.poll() is None, "llama-server did not start"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_ready(port):
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health") as reply:
        return json.load(reply)["status"] == "ok"
    return False

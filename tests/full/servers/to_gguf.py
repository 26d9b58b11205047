"""A Llama-architecture model from Hugging Face as a GGUF file: to_gguf.py MODEL FILE"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  It lets NumPy read bfloat16.
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

NORMAL, CONTROL = 1, 3


def settings(config, tokenizer):
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    return {
        "context_length": config["max_position_embeddings"],
        "embedding_length": config["hidden_size"],
        "block_count": config["num_hidden_layers"],
        "feed_forward_length": config["intermediate_size"],
        "head_count": config["num_attention_heads"],
        "head_count_kv": config["num_key_value_heads"],
        "layer_norm_rms_eps": config["rms_norm_eps"],
        "rope_freq_base": config["rope_theta"],
        "rope_dimension_count": config["hidden_size"] // config["num_attention_heads"],
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm",
        "token_list": sorted(ids, key=ids.get),
        "token_types": [CONTROL if n in special else NORMAL for n in range(len(ids))],
        "token_merges": [each if isinstance(each, str) else " ".join(each) for each in merges],
        "add_bos_token": False,
        "bos_token_id": config["bos_token_id"],
        "eos_token_id": config["eos_token_id"],
    }


def interleaved(tensor, heads):
    """llama.cpp rotates neighbouring pairs of a head, where transformers rotates its halves."""
    halves = tensor.reshape(heads, 2, tensor.shape[0] // heads // 2, -1)
    return halves.swapaxes(1, 2).reshape(tensor.shape)


def convert(model, file):
    config, tokenizer = (
        json.loads(Path(hf_hub_download(model, name)).read_bytes())
        for name in ("config.json", "tokenizer.json")
    )
    writer = gguf.GGUFWriter(file, "llama")
    for name, value in settings(config, tokenizer).items():
        getattr(writer, f"add_{name}")(value)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in load_file(hf_hub_download(model, "model.safetensors")).items():
        tensor = tensor.astype(np.float16 if tensor.ndim == 2 else np.float32)
        if count := heads.get(name.split(".")[-2]):
            tensor = interleaved(tensor, count)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])

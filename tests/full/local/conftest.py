import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from hotset.local.models import load

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def tiny():
    """Builds a small model of a real architecture, its weights big enough for sharp attention."""

    def build(kind="llama", seed=0, **settings):
        sizes = {
            "vocab_size": 200,
            "hidden_size": 32,
            "intermediate_size": 48,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 8,
            "max_position_embeddings": 512,
            "initializer_range": 0.3,
            "sliding_window": None,
        }
        ends = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"])
        torch.manual_seed(seed)
        config = AutoConfig.for_model(kind, **sizes | ends | settings)
        return AutoModelForCausalLM.from_config(config).eval()

    return build


@pytest.fixture(scope="session")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMOL)


@pytest.fixture(scope="session")
def smol():
    return load(SMOL, "cpu")[0]


@pytest.fixture(scope="session")
def tiny_folder(tiny, tokenizer, tmp_path_factory):
    """A random chat model on disk, as the commands take it."""
    folder = tmp_path_factory.mktemp("model")
    tiny(vocab_size=len(tokenizer), max_position_embeddings=8192).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)

import copy
import json
import stat

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from hotset.cli import main
from hotset.errors import HotsetError
from hotset.local import BoundedCache, generate, training
from hotset.local.locret import Locret, predict
from hotset.local.models import prompt_ids
from hotset.local.scorers import DistinctSpans

EXAMPLE = {"prompt": "The café opens at nine. When does it open?", "answer": "At nine."}


def train(*words):
    with pytest.raises(SystemExit) as exit:
        main(["local", "train", *map(str, words), "--examples", "3", "--steps", "20"])
    return exit.value.code


@pytest.fixture(scope="module")
def heads(tiny_folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("heads") / "tiny.safetensors"
    assert not train(tiny_folder, path)
    return path


@pytest.fixture(scope="module")
def model(tiny_folder):
    return AutoModelForCausalLM.from_pretrained(tiny_folder)


def test_shipped_heads_keep_a_fact_that_a_window_loses(smol, tokenizer):
    filler = "The weather stayed mild, and people walked along the shore until evening. " * 5
    text = f"{filler}The locker code is 73915. {filler}\n\nWhat is the locker code?"
    ids = torch.tensor([prompt_ids(tokenizer, [{"role": "user", "content": text}])])

    def reply(scorer):
        written = generate(smol, ids, budget=48, chunk=96, scorer=scorer, max_new_tokens=12)
        return tokenizer.decode(written[0, ids.shape[1] :])

    assert "73915" in reply("locret")
    assert "73915" not in reply("window")


def test_the_default_uses_the_heads_that_fit_and_otherwise_needs_none(smol, model, heads):
    caches = BoundedCache(smol, 64), BoundedCache(model, 64, heads=heads), BoundedCache(model, 64)

    assert [type(cache.scorer.unasked) for cache in caches] == [Locret, Locret, DistinctSpans]
    with pytest.raises(HotsetError, match="trained for another model"):
        BoundedCache(smol, 64, heads=heads)


def test_trained_heads_score_alike_however_the_prompt_is_chunked(model, heads):
    ids = torch.randint(1000, (1, 60))
    caches = [BoundedCache(model, 99, "locret", heads=heads, chunk=size) for size in (7, 60)]
    for cache in caches:
        cache.prefill(ids)

    torch.testing.assert_close(*(cache.layers[1].marks for cache in caches), atol=1e-3, rtol=0)
    assert stat.S_IMODE(heads.stat().st_mode) == 0o600


def test_a_head_learns_its_targets_from_unscaled_features():
    torch.manual_seed(0)
    features = torch.randn(2000, 8) * torch.arange(1, 9) + 5
    targets = torch.stack([features[:, 0].abs(), features[:, 7] / 4], dim=1)

    head, agreement = training.fit(
        training.Lessons([features], [targets]), steps=400, seed=0, device=torch.device("cpu")
    )

    assert agreement > 0.98
    assert (predict(head, features) - targets).abs().mean() < 0.2


def test_heads_fit_their_model_in_any_precision_and_no_other(tiny, model, heads):
    ids = torch.ones(1, 30, dtype=torch.long)
    options = {"budget": 9, "scorer": "locret", "max_new_tokens": 2}

    assert generate(copy.deepcopy(model).bfloat16(), ids, heads=heads, **options).shape == (1, 32)
    for other in (tiny(seed=1, vocab_size=model.config.vocab_size), tiny(), tiny("qwen2")):
        with pytest.raises(HotsetError, match="trained for another model"):
            generate(other, ids, heads=heads, **options)
    with pytest.raises(HotsetError, match=r"SmolLM2-135M-Instruct only.*hotset local train"):
        generate(model, ids, **options)


def test_files_that_are_not_our_heads_are_refused_by_cause(tiny, heads, tmp_path):
    (tmp_path / "text").write_text("hello")
    save_file(load_file(heads), tmp_path / "plain")
    save_file(load_file(heads), tmp_path / "newer", {"hotset_heads": "2"})
    causes = {"absent": "read", "text": "read", "plain": "does not hold", "newer": "format 2"}

    for name, cause in causes.items():
        with pytest.raises(HotsetError, match=cause):
            BoundedCache(tiny(), 9, "locret", heads=tmp_path / name)


def test_data_saved_on_windows_trains(tiny_folder, tmp_path):
    data = tmp_path / "data.jsonl"
    data.write_text(f"{json.dumps(EXAMPLE, ensure_ascii=False)}\r\n\r\n" * 3, "utf-8-sig")

    assert training.read_dialogues(data)[2][0]["content"] == EXAMPLE["prompt"]
    assert not train(tiny_folder, tmp_path / "out", "--data", data)


def test_training_refuses_bad_input_before_it_loads_the_model(heads, tmp_path):
    (tmp_path / "data").write_text('{"prompt": "Why?"}')

    assert "exists already" in train(tmp_path, heads)
    assert "not a folder" in train(tmp_path, tmp_path / "absent" / "out")
    assert "`answer`" in train(tmp_path, tmp_path / "out", "--data", tmp_path / "data")
    assert "cannot be loaded" in train(tmp_path, tmp_path / "out")

import pytest
import torch

from hotset.local import BoundedCache, generate
from hotset.local.models import cache_argument, prompt_ids
from hotset.local.question import Guided
from hotset.local.scorers import DistinctSpans

DEVICES = [
    "cpu",
    pytest.param(
        "cuda",
        marks=[
            pytest.mark.gpu,
            pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"),
        ],
    ),
]


@pytest.mark.parametrize("device", DEVICES)
def test_interest_is_the_most_attention_paid_to_a_token_or_those_just_before(tiny, device):
    model, ids = tiny().to(device), torch.randint(200, (1, 70), device=device)
    cache = BoundedCache(model, 80)
    with torch.no_grad(), cache.attached():
        model(ids, **cache_argument(model, cache))
    model.set_attn_implementation("eager")

    matrices = model(ids, output_attentions=True).attentions
    for weights, layer in zip(matrices, cache.layers, strict=True):
        most = weights[0, :, -20:].reshape(2, -1, 70).amax(1)
        spread = torch.stack([most[:, max(n - 12, 0) : n + 3].amax(1) for n in range(70)], 1)
        torch.testing.assert_close(layer.marks[0, ..., 1], spread, atol=1e-3, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
def test_a_question_put_after_a_chunk_leaves_none_of_its_tokens_behind(tiny, device):
    model, ids = tiny().to(device), torch.randint(200, (1, 90), device=device)
    whole, asked, unasked = (BoundedCache(model, budget) for budget in (99, 40, 40))
    whole.prefill(ids[:, :60])
    asked.prefill(ids[:, :60], ending=ids)
    unasked.prefill(ids[:, :60])

    assert asked.seen == 60
    for full, kept, blind in zip(whole.layers, asked.layers, unasked.layers, strict=True):
        slots = kept.positions.unsqueeze(-1).expand_as(kept.keys)
        torch.testing.assert_close(kept.keys, full.keys.gather(2, slots), atol=1e-3, rtol=0)
        assert not kept.positions.equal(blind.positions)


def test_what_the_question_wants_outlasts_eviction_while_the_reply_is_written(tiny):
    class WantsOneToken(Guided):
        def hear(self, queries, keys, scale, marks):
            marks = torch.zeros_like(marks)
            marks[:, :, 30, 1] = 1
            return marks

    scorer, ids = WantsOneToken(DistinctSpans(), 12), torch.randint(200, (1, 60))
    result = generate(
        tiny(), ids, budget=12, scorer=scorer, max_new_tokens=30, return_dict_in_generate=True
    )

    cache = next(value for value in result.values() if isinstance(value, BoundedCache))
    assert all((layer.positions == 30).any(-1).all() for layer in cache.layers)


def test_without_heads_a_plain_sentence_is_kept_for_a_question_chunks_later(smol, tokenizer):
    filler = "Version 4.2 of libxml fixed 17 bugs, and Qt 6 added OpenGL widgets in March 2021. "
    text = f"{filler}The spare key is under the old green bench. {filler * 5}"
    asked = [{"role": "user", "content": f"{text}\n\nWhere is the spare key?"}]
    ids = torch.tensor([prompt_ids(tokenizer, asked)])

    written = generate(smol, ids, budget=64, chunk=128, scorer="spans", max_new_tokens=10)

    assert "old green bench" in tokenizer.decode(written[0, ids.shape[1] :])

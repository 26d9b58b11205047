from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn.functional import cosine_similarity, normalize
from transformers import GPT2Config, GPT2LMHeadModel

from hotset.errors import HotsetError
from hotset.local import BoundedCache, generate
from hotset.local.attention import fused_attention
from hotset.local.models import ARCHITECTURES, cache_argument

LOGITS = {"max_new_tokens": 6, "output_logits": True, "return_dict_in_generate": True}


def tokens(count, rows=1):
    return torch.randint(200, (rows, count), generator=torch.Generator().manual_seed(count))


def next_logits(cache, ids):
    with torch.no_grad(), cache.attached():
        return cache.model(ids, **cache_argument(cache.model, cache)).logits[0, -1]


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=3e-4, rtol=1e-3)


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_unreached_budget_gives_the_unmodified_logits(tiny, kind):
    model, ids = tiny(kind), tokens(90, rows=2)
    for name, weight in model.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(weight, 0.5, 1.5)

    ours = generate(model, ids, budget=100, chunk=32, **LOGITS)

    assert_close(ours.logits, model.generate(ids, **LOGITS).logits)


def test_long_chunks_give_the_unmodified_logits_too(tiny):
    model, ids = tiny(max_position_embeddings=1024), tokens(900)

    ours = generate(model, ids, budget=1000, chunk=600, **LOGITS)

    assert_close(ours.logits, model.generate(ids, **LOGITS).logits)


def test_beam_search_matches_and_survives_eviction(tiny):
    model, ids, beams = tiny(), tokens(60), {"num_beams": 3, "max_new_tokens": 8}

    assert generate(model, ids, budget=99, chunk=16, **beams).equal(model.generate(ids, **beams))
    assert generate(model, ids, budget=20, chunk=16, **beams).shape == (1, 68)


def test_evicting_is_the_same_as_masking_at_the_original_positions(tiny):
    model, ids = tiny(), tokens(41)
    cache = BoundedCache(model, 12, "window")
    cache.prefill(ids[:, :40])
    visible = torch.ones(41, 41).tril().bool()
    visible[40, 4:32] = False

    masked = model(ids, attention_mask=visible[None, None]).logits[0, -1]

    assert_close(next_logits(cache, ids[:, 40:]), masked)


@pytest.mark.parametrize(
    "rotary",
    [{"rope_type": "default"}, {"rope_type": "yarn", "factor": 2.0}],
    ids=["plain", "yarn"],
)
def test_past_the_trained_window_survivors_stand_side_by_side(tiny, rotary):
    # With one layer a key depends on its own token alone, so the survivors can be read afresh.
    model = tiny(
        num_hidden_layers=1,
        num_key_value_heads=1,
        max_position_embeddings=64,
        rope_parameters=rotary | {"rope_theta": 1e4},
    )
    ids = tokens(301)
    cache = BoundedCache(model, 24, "keydiff", chunk=20)
    cache.prefill(ids[:, :300])
    survivors = [*cache.layers[0].positions[0, 0].tolist(), 300]

    assert survivors[0] < 200
    assert_close(next_logits(cache, ids[:, 300:]), model(ids[:, survivors]).logits[0, -1])


def test_keydiff_keeps_the_keys_least_like_the_mean_for_each_head(tiny):
    model, ids = tiny(), tokens(80)
    whole, bounded = BoundedCache(model, 80), BoundedCache(model, 20, "keydiff", recent=0)
    whole.prefill(ids)
    bounded.prefill(ids)

    for full, kept in zip(whole.layers, bounded.layers, strict=True):
        mean = normalize(full.keys, dim=-1).mean(2, keepdim=True)
        least_like = cosine_similarity(full.keys, mean, dim=-1).argsort()[..., :20]
        assert kept.positions.equal(least_like.sort().values)
        assert not kept.positions[0, 0].equal(kept.positions[0, 1])


@pytest.mark.parametrize("scorer", ["auto", "keydiff", "window"])
def test_pins_and_the_newest_tokens_stay_through_prefill_and_decoding(tiny, scorer):
    pins = [(50, 60), (55, 65), (120, 123)]
    result = generate(
        tiny(), tokens(200), budget=40, scorer=scorer, pins=pins, recent=5, chunk=16, **LOGITS
    )

    wanted = {*range(50, 65), *range(120, 123), *range(200, 205)}
    cache = next(value for value in result.values() if isinstance(value, BoundedCache))
    for layer in cache.layers:
        assert layer.held <= 40
        assert all(wanted <= set(head) for head in layer.positions[0].tolist())


def test_peak_memory_is_flat_as_the_prompt_grows_tenfold(tiny):
    def peak(length):
        cache, sizes = BoundedCache(tiny(), 32, chunk=16), []
        cache.watcher = lambda *_: sizes.append(cache.nbytes)
        cache.prefill(tokens(length), ending=tokens(5))
        return max(sizes)

    token_bytes = 2 * 2 * 8 * 4
    assert peak(96) == peak(960) == (2 * 32 + 16 + 5) * token_bytes


def test_a_fork_rolled_back_reads_like_a_fresh_cache_and_leaves_its_parent(tiny):
    model, ids = tiny(), tokens(50)
    parent = BoundedCache(model, 64)
    parent.prefill(ids)

    assert_close(next_logits(parent.fork(20), ids[:, 20:30]), model(ids[:, :30]).logits[0, -1])
    assert parent.seen == 50
    parent.prefill(ids)
    assert parent.fork(20).seen == 0


def test_the_model_is_unchanged_afterwards_and_for_other_threads_meanwhile(tiny):
    model, ids = tiny(), tokens(30, rows=2)
    mask = torch.ones_like(ids)
    mask[0, :9] = 0
    before = model(ids, attention_mask=mask).logits

    with BoundedCache(model, 8).attached(), ThreadPoolExecutor() as pool:
        meanwhile = pool.submit(model, ids, attention_mask=mask).result().logits

    assert meanwhile.equal(before)
    assert model.config._attn_implementation == "sdpa"
    assert not any("forward" in vars(module) for module in model.modules())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "`budget` must be"),
        ({"budget": 0.5}, "`budget` must be"),
        ({"pins": [(0, 10), (5, 30)]}, "beside the 30 that are pinned"),
        ({"pins": [(0, 10**12)]}, "that are pinned"),
        ({"pins": [(9, 3)]}, "A pin is"),
        ({"pins": [(0, 10)], "recent": 11}, "10 pinned and 11 recent"),
        ({"scorer": "lru"}, "no scorer 'lru'"),
        ({"heads": "file", "scorer": "keydiff"}, "locret"),
        ({"chunk": 0}, "`chunk` must be"),
        ({"attention_mask": torch.tensor([[0, 1]])}, "Padded"),
        ({"prompt_lookup_num_tokens": 3}, "cannot be combined"),
    ],
)
def test_bad_options_are_refused_before_any_pass(tiny, options, message):
    model = tiny()
    model.base_model.register_forward_pre_hook(lambda *_: pytest.fail("the model ran"))

    with pytest.raises(HotsetError, match=message):
        generate(model, tokens(2000), **{"budget": 20} | options)


def test_unsupported_models_are_refused_by_cause(tiny):
    dynamic = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    for model, cause in [
        (GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=12)), "gpt2 architecture"),
        (tiny("mistral", sliding_window=16), "sliding-window"),
        (tiny(rope_parameters=dynamic), "dynamic"),
    ]:
        with pytest.raises(HotsetError, match=cause):
            generate(model, tokens(5), budget=4)


def test_a_cache_used_without_attaching_says_so(tiny):
    model = tiny()
    with pytest.raises(HotsetError, match="attached"):
        model(tokens(5), **cache_argument(model, BoundedCache(model, 4)))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 5e-2)])
def test_cuda_kernels_give_the_unmodified_logits(tiny, dtype, error):
    model, ids = tiny(head_dim=64, initializer_range=0.1).to("cuda", dtype), tokens(300).cuda()

    ours = generate(model, ids, budget=400, chunk=128, **LOGITS).logits[0]

    theirs = model.generate(ids, **LOGITS).logits[0]
    assert (ours - theirs).norm() / theirs.norm() < error
    assert generate(model, tokens(900), budget=64, pins=[(3, 9)], max_new_tokens=4).shape[1] == 904


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_large_half_precision_chunks_agree_with_full_precision():
    sizes = (8, 4096), (2, 9001), (2, 9001)
    states = [torch.randn(1, *size, 64, device="cuda").bfloat16() for size in sizes]

    ours = fused_attention(*states, 0.3)

    exact = fused_attention(*(each.float() for each in states), 0.3)
    assert (ours - exact).norm() / exact.norm() < 1e-2

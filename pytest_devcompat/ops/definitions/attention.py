"""Attention and what surrounds it. In each op of attention, `x` holds the queries."""

from __future__ import annotations

import math

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, concatenate
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import choose_batch, variants
from pytest_devcompat.ops.definitions.linear_algebra import linear
from pytest_devcompat.ops.definitions.softmax import softmax
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

MASKED_SCORE = -1e4
"""An attention score this low gets a probability of exactly 0."""
MASKINGS = ("none", "causal", "mask", "additive", "padding", "cached", "grouped", "scaled")
"""The last two are no masks. They are options of this choice because a further choice would change the stored cases."""


# Scaled dot-product attention


def build_attention(choices: Choices, fill: Fill) -> Call:
    attrs = Attributes(
        batch=choose_batch(choices, 2),
        key_heads=choices.size("heads", 1, 3),
        width=choices.pick("head_width", (8, 16, 4, 64)),
    )
    _choose_kind_of_attention(choices, attrs)
    attrs.queries, attrs.keys = _choose_lengths(choices, attrs.masking)
    inputs = {
        "x": fill.small((attrs.batch, attrs.heads, attrs.queries, attrs.width), 0.5),
        "key": fill.small((attrs.batch, attrs.key_heads, attrs.keys, attrs.width), 0.5),
        "value": fill.small((attrs.batch, attrs.key_heads, attrs.keys, attrs.width), 0.5),
    }
    if attrs.masking == "additive":
        inputs["bias"] = _additive_mask(choices, fill, attrs)
    elif attrs.masking != "none":
        inputs["allowed"] = _allowed_keys(fill, attrs)
    return Call(inputs, attrs, trainable=("x", "key", "value"))


def _choose_kind_of_attention(choices: Choices, attrs: Attributes) -> None:
    """Sets the masking, the number of query heads, and the scale, which is None for the usual one."""
    kind = choices.pick("masking", MASKINGS)
    attrs.masking = kind
    attrs.heads = attrs.key_heads
    attrs.scale = None
    if kind == "grouped":
        attrs.heads *= choices.pick("group", (2, 3, 4))
    elif kind == "cached":
        attrs.heads *= choices.pick("group", (1, 2, 4))
    elif kind == "scaled":
        # None of these is the usual scale of a head width that is offered.
        attrs.scale = choices.pick("score_scale", (1.0, 0.375, 0.0625))
    if kind in ("grouped", "scaled"):
        attrs.masking = "causal" if choices.flag("causal") else "none"


def _choose_lengths(choices: Choices, masking: str) -> tuple[int, int]:
    """The numbers of queries and of keys."""
    if masking == "cached":
        new_tokens = choices.size("new_tokens", 1, 4)
        return new_tokens, new_tokens + choices.size("keys_cached", 1, 5, (15, 16, 31, 64))
    queries = choices.size("queries", 1, 5, (17, 33))
    if masking == "causal":
        return queries, queries
    return queries, choices.size("keys", 1, 5, (17, 33))


def _allowed_keys(fill: Fill, attrs: Attributes) -> Array:
    """Each query may see the first key, because attention to nothing is NaN in one framework and 0 in another."""
    if attrs.masking == "padding":
        last_keys = fill.indices((attrs.batch, 1, 1, 1), attrs.keys)
        return np.arange(attrs.keys) <= last_keys
    if attrs.masking == "mask":
        allowed = fill.indices((attrs.queries, attrs.keys), 2, "bool")
        allowed[:, 0] = True
        return allowed
    # The queries are the last tokens, so the diagonal ends at the bottom right.
    return np.tri(attrs.queries, attrs.keys, attrs.keys - attrs.queries, dtype=bool)


def _additive_mask(choices: Choices, fill: Fill, attrs: Attributes) -> Array:
    """A bias for each pair of positions, which also hides some of the keys."""
    heads = attrs.heads if choices.flag("bias_per_head") else 1
    shape = (attrs.batch, heads, attrs.queries, attrs.keys)
    is_hidden = fill.mask(shape, 0.25)
    is_hidden[..., 0] = False
    return fill.rounded(np.where(is_hidden, MASKED_SCORE, fill.small(shape, 0.5)))


def _masked(scores: Bounded, allowed: Array) -> Bounded:
    """A hidden score ends far below all the others, however large the scores are."""
    largest = np.max(np.abs(scores.value), initial=0, where=np.isfinite(scores.value))
    return scores + np.where(allowed, 0, MASKED_SCORE - 2 * np.ceil(largest))


def attention(
    x: Bounded,
    key: Bounded,
    value: Bounded,
    allowed: Array | None = None,
    bias: Bounded | None = None,
    scale: float | None = None,
) -> Bounded:
    products = x @ key.move_axis(-1, -2)
    scores = products / math.sqrt(x.shape[-1]) if scale is None else products * scale
    if bias is not None:
        scores = scores + bias
    if allowed is not None:
        scores = _masked(scores, allowed)
    return softmax(Attributes(axis=-1), scores) @ value


def scaled_dot_product_attention(
    attrs: Attributes,
    x: Bounded,
    key: Bounded,
    value: Bounded,
    allowed: Array | None = None,
    bias: Bounded | None = None,
) -> Bounded:
    if attrs.heads != attrs.key_heads:
        # Neighbouring query heads share a key head.
        key_head_of_query = np.arange(attrs.heads) // (attrs.heads // attrs.key_heads)
        key = key[:, key_head_of_query]
        value = value[:, key_head_of_query]
    return attention(x, key, value, allowed, bias, attrs.scale)


# The whole layer, with its projections


def build_multi_head_attention(choices: Choices, fill: Fill) -> Call:
    batch = choices.size("batch", 1, 2)
    attrs = Attributes(heads=choices.pick("head_count", (2, 1, 3)), causal=choices.flag("causal"))
    width = attrs.heads * choices.pick("head_width", (8, 4))
    attrs.width = width
    queries, keys = _choose_lengths(choices, "causal" if attrs.causal else "none")
    # Small weights keep the scores small, so that the softmax does not magnify their errors.
    inputs = {
        "x": fill.small((batch, queries, width), 0.5),
        "memory": fill.small((batch, keys, width), 0.5),
        "in_weight": fill.small((3 * width, width), 0.0625),
        "in_bias": fill.small((3 * width,), 0.25),
        "out_weight": fill.small((width, width), 0.5),
        "out_bias": fill.small((width,), 0.25),
    }
    if attrs.causal:
        inputs["allowed"] = np.tri(queries, dtype=bool)
    facts = {"has_single_token": batch * min(queries, keys) == 1}
    return Call(inputs, attrs, trainable=("x", "memory"), facts=facts)


def multi_head_attention(
    attrs: Attributes,
    x: Bounded,
    memory: Bounded,
    in_weight: Bounded,
    in_bias: Bounded,
    out_weight: Bounded,
    out_bias: Bounded,
    allowed: Array | None = None,
) -> Bounded:
    """`in_weight` holds the projections of the queries, the keys and the values, one below the other."""

    def projected(tokens: Bounded, part: int) -> Bounded:
        rows = slice(part * attrs.width, (part + 1) * attrs.width)
        features = linear(tokens, in_weight[rows], in_bias[rows])
        return features.reshape((*tokens.shape[:2], attrs.heads, -1)).move_axis(2, 1)

    attended = attention(projected(x, 0), projected(memory, 1), projected(memory, 2), allowed)
    return linear(attended.move_axis(1, 2).reshape(x.shape), out_weight, out_bias)


# Parts that run on their own


def build_masked_softmax(choices: Choices, fill: Fill) -> Call:
    batch = choices.size("batch", 1, 2)
    heads = choices.size("heads", 1, 3)
    # The fused kernels take only multiples of 32.
    queries = choices.size("queries", 1, 5, (17, 32))
    keys = choices.size("keys", 1, 5, (17, 32, 33, 64))
    attrs = Attributes(scale=choices.pick("score_scale", (0.125, 1.0, 0.375)))
    x = fill.small((batch, heads, queries, keys), 2)
    allowed = fill.indices((batch, 1, queries, keys), 2, "bool")
    allowed[..., 0] = True
    return Call({"x": x, "allowed": allowed}, attrs)


def masked_softmax(attrs: Attributes, x: Bounded, allowed: Array) -> Bounded:
    scores = _masked(x * attrs.scale, allowed)
    return softmax(Attributes(axis=-1), scores)


def build_kv_cache_update(choices: Choices, fill: Fill) -> Call:
    """Each sequence of the batch has reached a position of its own, as in a server that batches requests."""
    batch = choices.size("batch", 1, 3)
    new_tokens = choices.size("new_tokens", 1, 4)
    free_places = choices.size("keys_beside", 0, 5, (16, 31))
    token_shape = (choices.size("heads", 1, 3), choices.pick("head_width", (8, 4, 64)))
    inputs = {
        "x": fill.values((batch, new_tokens + free_places, *token_shape)),
        "update": fill.values((batch, new_tokens, *token_shape)),
        "sequences": np.arange(batch, dtype="int64").reshape(batch, 1).repeat(new_tokens, 1),
        "positions": fill.indices((batch, 1), free_places + 1) + np.arange(new_tokens),
    }
    return Call(inputs, trainable=())


def kv_cache_update(attrs: Attributes, x: Bounded, update: Bounded, sequences: Array, positions: Array) -> Bounded:
    sources = x.positions()
    sources[sequences, positions] = x.value.size + update.positions()
    return concatenate([x.reshape((-1,)), update.reshape((-1,))], 0).take(sources)


OPS = [
    Op(
        "scaled_dot_product_attention",
        title="attention",
        suite="linear_algebra",
        build=build_attention,
        reference=scaled_dot_product_attention,
        variants=variants(
            Variant("unmasked", {"masking": "none"}),
            Variant("causal", {"masking": "causal"}),
            Variant("masked", {"masking": "mask"}),
            Variant("additive_mask", {"masking": "additive"}),
            Variant("padding_mask", {"masking": "padding"}),
            Variant("grouped_query", {"masking": "grouped"}),
            Variant("decoding", {"masking": "cached"}, forward_only=True),
            Variant("explicit_scale", {"masking": "scaled"}),
        ),
    ),
    Op(
        "multi_head_attention",
        title="multi-head attention",
        suite="transformer",
        build=build_multi_head_attention,
        reference=multi_head_attention,
        variants=variants("any_shape"),
    ),
    Op("masked_softmax", "masked softmax", "transformer", build_masked_softmax, masked_softmax, variants("any_shape")),
    Op(
        "kv_cache_update",
        title="the update of a KV cache",
        suite="transformer",
        build=build_kv_cache_update,
        reference=kv_cache_update,
        variants=variants("any_position"),
        differentiable=False,
    ),
]

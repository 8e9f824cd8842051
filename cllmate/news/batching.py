"""Attention for many sequences that continue one prefix, each at its own pace, in one row with no padding.

The prefix's keys are held and read once for all, and a sequence's own are written in place as it grows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

SHARED_PREFIX = "shared_prefix"


@dataclass
class Memory:
    """The keys and values of one sequence, as (2, key heads, room, width) for each layer."""

    room: int  # tokens
    length: int = 0
    layers: dict[int, Tensor] = field(default_factory=dict)

    def extended(self, layer: int, states: Tensor) -> Tensor:
        """All so far, with the new `states`. The caller adds to `length` once every layer has them."""
        if layer not in self.layers:
            self.layers[layer] = states.new_empty(*states.shape[:2], self.room, states.shape[3])
        end = self.length + states.shape[2]
        self.layers[layer][:, :, self.length : end] = states
        return self.layers[layer][:, :, :end]


def shared_prefix_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    prefix: Memory,
    memories: Sequence[Memory],
    counts: Sequence[int],
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    """The row has `counts` new tokens of each sequence. It takes (1, heads, tokens, width), as transformers gives."""
    layer, (key_heads, tokens, width) = module.layer_idx, key.shape[1:]
    states = torch.cat([key, value])
    # (key heads, tokens * the query heads that share one, width)
    queries = (query[0] * scaling).unflatten(0, (key_heads, -1)).transpose(1, 2).flatten(1, 2)
    group = queries.shape[1] // tokens
    shared_keys, shared_values = prefix.layers[layer][:, :, : prefix.length] if prefix.length else states[:, :, :0]  # type: ignore[index]

    rows = [count * group for count in counts]
    on_prefix, outputs = queries @ shared_keys.mT, []
    for memory, new, own, shared in zip(
        memories, states.split(list(counts), 2), queries.split(rows, 1), on_prefix.split(rows, 1), strict=True
    ):
        keys, values = memory.extended(layer, new)  # type: ignore[arg-type]
        scores = own @ keys.mT
        if (count := new.shape[2]) > 1:
            later = torch.ones(count, count, dtype=torch.bool, device=scores.device).triu(1)
            scores[..., -count:].masked_fill_(later.repeat_interleave(group, 0), -torch.inf)
        weights = torch.cat([shared, scores], -1).softmax(-1)
        shared.copy_(weights[..., : prefix.length])  # so that one product serves all sequences
        outputs.append(weights[..., prefix.length :] @ values)
    output = torch.cat(outputs, 1) + on_prefix @ shared_values
    return output.unflatten(1, (tokens, group)).transpose(0, 1).reshape(1, tokens, -1, width), None


AttentionInterface.register(SHARED_PREFIX, shared_prefix_attention)

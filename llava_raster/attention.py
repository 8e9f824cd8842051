"""Attention over a prefix tree, at a cost per branch rather than per row.

A segment is a run of tokens with one parent. It attends to its ancestors' keys and, causally, to its own. Short
neighbouring segments form a block under one small mask, a long segment is a block by itself, and blocks of like shape
go through one batched SDPA call. So the cost grows with the number of branches, not with its square.

flash-attn's variable-length kernel needs no blocks: each segment is one of its sequences, with its whole path as keys.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from typing import Any, NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

log = logging.getLogger(__name__)

TREE_ATTENTION, VARLEN_ATTENTION = "prefix_tree", "prefix_tree_varlen"
# Queries times keys up to which segments share a block. Below it, gathering keys again costs more than masking them.
BLOCK_AREA = 4096

# Where in the row each token lies, from the root of the tree down to one node.
Path = tuple[int, ...]


class Segment(NamedTuple):
    path: Path  # to the segment's last token
    length: int  # how many of the path's last tokens are its own


class Group(TypedDict):
    queries: Tensor  # (blocks, most queries), indices into the new tokens
    keys: Tensor  # (blocks, most keys), indices into the cached and the new tokens
    visible: Tensor  # (blocks, 1, most queries, most keys)


class Spans(TypedDict):
    keys: Tensor  # each segment's path in turn, as indices into the cached and the new tokens
    query_starts: Tensor  # (segments + 1,) int32
    key_starts: Tensor
    most_queries: int  # of one segment
    most_keys: int


class Layout(TypedDict):
    spans: Spans
    groups: list[Group]
    order: Tensor  # (new tokens,), where each token's output lies among those of all groups


@dataclass
class Block:
    """Segments that attend under one mask. Queries and keys are positions in the row."""

    segments: list[Segment] = field(default_factory=list)
    queries: list[int] = field(default_factory=list)
    keys: set[int] = field(default_factory=set)

    def visible(self) -> np.ndarray:
        """(queries, sorted keys). Ancestors come earlier in the row, so a query sees its path up to itself."""
        keys = np.array(sorted(self.keys))
        on_path = [np.isin(keys, segment.path) for segment in self.segments]
        lengths = [segment.length for segment in self.segments]
        return np.repeat(on_path, lengths, axis=0) & (keys <= np.array(self.queries)[:, None])


def _blocks(segments: Sequence[Segment]) -> Iterator[Block]:
    block = Block()
    for segment in sorted(segments):  # depth first, which puts relatives side by side
        if block.segments and (len(block.queries) + segment.length) * len(block.keys.union(segment.path)) > BLOCK_AREA:
            yield block
            block = Block()
        block.segments.append(segment)
        block.queries += segment.path[-segment.length :]
        block.keys.update(segment.path)
    yield block


def lay_out(segments: Sequence[Segment], cached: int) -> Layout:
    """Plan the attention of `segments`, which follow `cached` tokens whose keys are already known."""
    alike = defaultdict(list)  # within a factor of two on both sides, which bounds the padding
    for block in _blocks(segments):
        alike[(len(block.queries) - 1).bit_length(), (len(block.keys) - 1).bit_length()].append(block)

    groups, outputs = [], 0
    order = np.empty(sum(segment.length for segment in segments), np.int64)
    for blocks in alike.values():
        height, width = max(len(block.queries) for block in blocks), max(len(block.keys) for block in blocks)
        queries, keys = np.zeros((len(blocks), height), np.int64), np.zeros((len(blocks), width), np.int64)
        visible = np.zeros((len(blocks), 1, height, width), bool)
        for i, block in enumerate(blocks):
            own, seen = np.array(block.queries) - cached, sorted(block.keys)
            queries[i, : len(own)], keys[i, : len(seen)] = own, seen
            visible[i, 0, : len(own), : len(seen)] = block.visible()
            visible[i, 0, len(own) :, 0] = True  # padding is discarded, but must see something to stay finite
            order[own] = outputs + np.arange(len(own))
            outputs += height
        groups.append(Group(queries=torch.tensor(queries), keys=torch.tensor(keys), visible=torch.tensor(visible)))
    return Layout(spans=_spans(segments), groups=groups, order=torch.tensor(order))


def _spans(segments: Sequence[Segment]) -> Spans:
    queries, keys = [segment.length for segment in segments], [len(segment.path) for segment in segments]
    return Spans(
        keys=torch.from_numpy(np.concatenate([segment.path for segment in segments])),
        query_starts=torch.tensor([0, *accumulate(queries)], dtype=torch.int32),
        key_starts=torch.tensor([0, *accumulate(keys)], dtype=torch.int32),
        most_queries=max(queries),
        most_keys=max(keys),
    )


def tree_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    layout: Layout,
    scaling: float,
    dropout: float = 0,
    **_: Any,
) -> tuple[Tensor, None]:
    """Takes (1, heads, tokens, width) and gives (1, tokens, heads, width), as transformers' attention functions do."""
    result_dtype = dtype = value.dtype
    if query.is_cpu:
        dtype = torch.float32  # the CPU kernel is several times slower in bf16 on small blocks
    else:  # CUDA's masked kernel needs as many key heads as query heads
        key, value = (states.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for states in (key, value))
    query, key, value = (states.squeeze(0).transpose(0, 1).to(dtype) for states in (query, key, value))

    outputs = []
    with torch.autocast(query.device.type, enabled=False):
        for group in layout["groups"]:
            output = torch.nn.functional.scaled_dot_product_attention(
                _gather(query, group["queries"]),
                _gather(key, group["keys"]),
                _gather(value, group["keys"]),
                attn_mask=group["visible"],
                dropout_p=dropout,
                scale=scaling,
                enable_gqa=query.is_cpu,
            )
            outputs.append(output.transpose(1, 2).flatten(0, 1))
    return torch.cat(outputs).index_select(0, layout["order"]).to(result_dtype)[None], None


def _gather(states: Tensor, index: Tensor) -> Tensor:
    """(tokens, heads, width) -> (blocks, heads, length, width)."""
    return states.index_select(0, index.flatten()).unflatten(0, index.shape).transpose(1, 2)


@cache
def flash_kernel() -> Callable[..., Tensor] | None:
    """flash-attn's variable-length attention, if it is installed and the GPU is an Ampere or later."""
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() < (8, 0) or not find_spec("flash_attn"):
        return None
    try:
        from flash_attn import flash_attn_varlen_func
    except ImportError as error:
        log.warning("flash-attn is installed and does not load, so PyTorch's attention is used: %s", error)
        return None
    return flash_attn_varlen_func


def varlen_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: None,
    *,
    layout: Layout,
    scaling: float,
    dropout: float = 0,
    **_: Any,
) -> tuple[Tensor, None]:
    """As `tree_attention`. The kernel's causal mask lines a sequence's last query up with its last key."""
    kernel, spans = flash_kernel(), layout["spans"]
    assert kernel
    query, key, value = (states[0].transpose(0, 1).to(value.dtype) for states in (query, key, value))
    gathered = (states.index_select(0, spans["keys"]) for states in (key, value))
    sizes = spans["query_starts"], spans["key_starts"], spans["most_queries"], spans["most_keys"]
    return kernel(query, *gathered, *sizes, dropout_p=dropout, softmax_scale=scaling, causal=True)[None], None


AttentionInterface.register(TREE_ATTENTION, tree_attention)
AttentionInterface.register(VARLEN_ATTENTION, varlen_attention)

"""One layer's attention, forward and backward, on examples of the paper's length.

Times the prefix tree against a padded batch and against one dense mask over the packed row.
"""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from llava_raster.attention import Block, Segment, lay_out, tree_attention

TASK, OWN = 110, 576 + 90 + 20  # tokens: shared, and of each example's raster, context and answer
HEADS, KEY_HEADS, WIDTH = 9, 3, 64  # SmolLM2-135M
REPEATS = 5


def seconds(attend: Callable[[Tensor, Tensor, Tensor], Tensor], rows: int, tokens: int) -> float:
    states = [torch.randn(rows, heads, tokens, WIDTH, requires_grad=True) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
    start = time.perf_counter()
    attend(*states).sum().backward()
    return time.perf_counter() - start


def compare(examples: int) -> dict[str, float]:
    tokens, task = TASK + examples * OWN, tuple(range(TASK))
    segments = [Segment(task, TASK), *(Segment((*task, *range(i, i + OWN)), OWN) for i in range(TASK, tokens, OWN))]
    layout = lay_out(segments, cached=0)
    dense = torch.tensor(Block(segments, list(range(tokens)), set(range(tokens))).visible())

    def tree(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return tree_attention(torch.nn.Module(), query, key, value, None, layout=layout, scaling=WIDTH**-0.5)[0]

    stock = partial(scaled_dot_product_attention, enable_gqa=True)
    causal = torch.ones(examples, 1, TASK + OWN, TASK + OWN, dtype=torch.bool).tril()  # a padded batch needs a mask too
    ways: dict[str, tuple[Callable[..., Tensor], int, int]] = {
        "tree": (tree, 1, tokens),
        "padded": (partial(stock, attn_mask=causal), examples, TASK + OWN),
        "dense": (partial(stock, attn_mask=dense), 1, tokens),
    }
    rounds = [{name: seconds(*way) for name, way in ways.items()} for _ in range(REPEATS)]
    return {name: statistics.median(times[name] for times in rounds) for name in ways}


if __name__ == "__main__":
    ratios: dict[str, float] = {}
    for examples in 4, 16:
        times = compare(examples)
        print(f"{examples} examples:", ", ".join(f"{name} {value:.3f} s" for name, value in times.items()))
        ratios |= {f"vs_{name}_{examples}": round(times[name] / times["tree"], 2) for name in ("padded", "dense")}
    print(json.dumps(ratios))

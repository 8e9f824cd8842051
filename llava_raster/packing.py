"""A batch as a prefix tree in one row: the shared task once, then each prompt, then each of its answers."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, TypedDict

import torch
from torch import Tensor

from llava_raster.attention import Path, Segment, lay_out
from llava_raster.codec import Encoded, Tokens


class Tree:
    """A growing prefix tree. Training takes it as one row; decoding takes a row each time it has grown."""

    def __init__(self) -> None:
        self._tokens: list[int] = []
        self._taken = 0
        self._new: list[Segment] = []

    def grow(self, parent: Path, tokens: Tokens) -> Path:
        """Hang `tokens` below `parent`, and give the path to the last of them."""
        path = (*parent, *range(len(self._tokens), len(self._tokens) + len(tokens)))
        if tokens:
            self._tokens += tokens
            self._new.append(Segment(path, len(tokens)))
        return path

    def plant(self, prompts: Sequence[Tokens], raster_token: int) -> list[Path]:
        """Add `prompts`, sharing their common start. Rasters differ though their placeholders do not."""
        columns = zip(*prompts, strict=False)
        shared = len(list(takewhile(lambda column: len(set(column)) == 1 and column[0] != raster_token, columns)))
        root = self.grow((), prompts[0][:shared])
        return [self.grow(root, prompt[shared:]) for prompt in prompts]

    def take_row(self, read_at: Sequence[int]) -> dict[str, Any]:
        """The network's inputs for the tokens added since the last row, asking for logits only at `read_at`."""
        row = {
            "input_ids": torch.tensor([self._tokens[self._taken :]]),
            "position_ids": torch.tensor([[i for path, own in self._new for i in range(len(path) - own, len(path))]]),
            "layout": lay_out(self._new, self._taken),
            "logits_to_keep": torch.tensor(read_at) - self._taken,
        }
        self._taken, self._new = len(self._tokens), []
        return row


class Pack(TypedDict):
    """A row and its targets. One node of the tree can have several, as when a prompt has several answers."""

    row: dict[str, Any]
    sources: Tensor  # (targets,), which of the row's logits predict each target
    targets: Tensor  # (targets,), token ids
    weights: Tensor  # (targets,)


def pack(examples: Sequence[Encoded], raster_token: int, tail_weight: float = 1.0) -> Pack:
    """Pack `examples` without padding. A verdict and an answer's first token weigh 1, its later ones `tail_weight`."""
    tree = Tree()
    supervised: list[tuple[int, int, float]] = []  # row position, the token that should follow it, weight
    for example, prompt in zip(examples, tree.plant([e.prompt for e in examples], raster_token), strict=True):
        if not example.verdict and not example.answers:
            raise ValueError("An example has neither a verdict nor an answer, so it would teach nothing.")
        supervised += [(prompt[-1], token, 1.0) for token in example.verdict]
        fork = tree.grow(prompt, example.verdict if example.answers else ())
        for answer in example.answers:
            path = tree.grow(fork, answer[:-1])  # nothing follows the terminator, so it is never fed
            supervised += zip(path[-len(answer) :], answer, [1.0] + [tail_weight] * (len(answer) - 1), strict=True)

    positions, targets, weights = (torch.tensor(column) for column in zip(*supervised, strict=True))
    read_at, sources = positions.unique(return_inverse=True)
    return Pack(row=tree.take_row(read_at.tolist()), sources=sources, targets=targets, weights=weights)

"""A small convolutional network that reads a whole map, and gives each cell's odds of a report and of each name."""

from functools import partial

import torch
from torch import Tensor, nn

DILATIONS = (1, 1, 2, 3, 1)
YEARS = 40  # back from the end of training, for each of which it learns how densely events were reported
LATEST, LUCK = (0.5, 0.3, 0.2), 0.2  # a blend of the last years, and the log-odds by which one may stray from it
PACE = 3  # at which it learns that, against its other weights


def scaled_prior(prior: Tensor) -> Tensor:
    return (prior.log() + 7) / 3


def place_maps(rows: int, columns: int, device: torch.device | None = None) -> Tensor:
    """(2, rows, columns): how far down and across the map each cell lies."""
    axes = [torch.linspace(-2, 2, count, device=device) for count in (rows, columns)]
    return torch.stack(torch.meshgrid(axes, indexing="ij"))


class ChannelNorm(nn.LayerNorm):
    def forward(self, states: Tensor) -> Tensor:
        return super().forward(states.movedim(1, -1)).movedim(-1, 1)


class Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.norm, self.out = ChannelNorm(width), nn.Conv2d(width, width, 1)
        self.wide = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)

    def forward(self, states: Tensor, keep: Tensor | None) -> Tensor:
        hidden = nn.functional.silu(self.wide(nn.functional.silu(self.norm(states))))
        return states + self.out(hidden if keep is None else hidden * keep[..., None, None])


class MapEncoder(nn.Module):
    """Event 0 is any report, and the others are names. It starts out giving the prior chances."""

    def __init__(self, fields: int, shape: tuple[int, int, int], leads: int, width: int) -> None:
        """`shape` is that of the events, rows and columns."""
        super().__init__()
        self.stem, self.from_context = nn.Conv2d(fields, width, 3, stride=2), nn.Conv2d(shape[0] + 4, width, 1)
        self.cells = nn.Parameter(torch.zeros(width, *shape[1:]))
        self.blocks = nn.ModuleList(Block(width, dilation) for dilation in DILATIONS)
        self.norm, self.head = ChannelNorm(width), nn.Conv2d(width, leads * shape[0], 1)
        self.reporting = nn.Parameter(torch.zeros(YEARS, shape[0]))
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, fields: Tensor, prior: Tensor, age: Tensor, keep: Tensor | None = None) -> Tensor:
        """(days, leads, events, rows, columns): the log-odds of a report, and then of each name given one.

        `fields` have a point at each cell's centre, sides and corners. `age` is in years before the end of training.
        `keep` is dropout's (days, blocks, width) scale, which comes with the data so that it is the same on any rank.
        """
        days, _, rows, columns = prior.shape
        season = [wave(2 * torch.pi * age)[:, None, None] for wave in (torch.sin, torch.cos)]
        when_and_where = [own.expand(days, rows, columns) for own in (*season, *place_maps(rows, columns, age.device))]
        context = torch.cat([scaled_prior(prior), torch.stack(when_and_where, 1)], 1)
        fields, context = (maps.contiguous(memory_format=torch.channels_last) for maps in (fields, context))
        states = self.stem(fields) + self.from_context(context) + self.cells
        for i, block in enumerate(self.blocks):
            states = block(states, None if keep is None else keep[:, i])
        logits = self.head(nn.functional.silu(self.norm(states))).unflatten(1, (-1, prior.shape[1]))
        given_report = torch.cat([prior[:, :1], prior[:, 1:] / prior[:, :1]], 1).log()
        return logits + (given_report + self._reporting(age)[..., None, None])[:, None]

    def _reporting(self, age: Tensor) -> Tensor:
        """(days, events). A later day takes the last year's, less what may have been that year's luck."""
        offsets = PACE * self.reporting
        luck = (offsets[0] - age.new_tensor(LATEST) @ offsets[: len(LATEST)]).clamp(-LUCK, LUCK)
        return offsets[age.long().clamp(0, YEARS - 1)] - (age[:, None] < 0) * luck


class OutlookLoss(nn.Module):
    def __init__(self, encoder: MapEncoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """The negative log-likelihood of the `reports`, which are NaN where unknown, summed by each day's `weight`."""
        logits = self.encoder(batch["fields"], batch["prior"], batch["age"], batch.get("keep"))
        weights = batch["reports"].isfinite() * batch["weight"].view(-1, 1, 1, 1, 1)
        logits, reports, weights = (own.movedim(2, -1) for own in (logits, batch["reports"].nan_to_num(), weights))
        reported, nll = reports[..., 0] == 1, partial(nn.functional.binary_cross_entropy_with_logits, reduction="sum")
        of_names = nll(logits[reported][:, 1:], reports[reported][:, 1:], weights[reported][:, 1:])
        return nll(logits[..., 0], reports[..., 0], weights[..., 0]) + of_names

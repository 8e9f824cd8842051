"""A trained encoder's weights, moved to other names, other cells and a later day."""

import math

import numpy as np
import torch
from torch import Tensor

from cllmate.geo.lattice import Lattice
from cllmate.models.encoder import Encoder, EncoderFacts
from llava_raster.encoder import MapEncoder, place_maps, scaled_prior


@torch.no_grad()
def carry_over(first: Encoder, number: int, network: MapEncoder, facts: EncoderFacts) -> None:
    """Make a fresh `network` of these `facts` say what network `number` of `first` says, wherever that knows.

    A new name starts at its prior, and a new cell as an average one.
    """
    old, known = first.networks[number % len(first.networks)], first.facts.events
    assert isinstance(old, MapEncoder)
    for part in "stem", "blocks", "norm":
        getattr(network, part).load_state_dict(getattr(old, part).state_dict())
    shared = [name for name in facts.events if name in known]
    ours, theirs = ([events.index(name) for name in shared] for events in (facts.events, known))
    for new, learned in zip(network.head.parameters(), old.head.parameters(), strict=True):
        new.unflatten(0, (facts.leads, -1))[:, ours] = learned.unflatten(0, (facts.leads, -1))[:, theirs]

    by_event, season, place = old.from_context.weight[..., 0, 0].split([len(known), 2, 2], 1)
    new_events, new_season, new_place = (
        network.from_context.weight[..., 0, 0].zero_().split([len(facts.events), 2, 2], 1)
    )
    new_events[:, ours] = by_event[:, theirs]
    dropped = scaled_prior(torch.from_numpy(first.usual.prior.rates[..., first.kept])).mean((0, 2))
    dropped[theirs] = 0
    network.from_context.get_parameter("bias")[:] = old.from_context.get_parameter("bias") + by_event @ dropped

    years = -first.facts.age([facts.last_day]).item()
    other_hemisphere = first.facts.lattice.latitude.mean() * facts.lattice.latitude.mean() < 0
    new_season[:] = season @ _rotation(2 * math.pi * (years + other_hemisphere / 2))

    if facts.lattice == first.facts.lattice:
        new_place[:], network.cells[:] = place, old.cells
    else:  # where a place lies in the region now means something else, so its effect moves into the cell's vector
        vectors = old.cells + torch.tensordot(place, place_maps(*first.facts.lattice.shape), 1)
        here, there = _common_cells(facts.lattice, first.facts.lattice)
        network.cells.flatten(1)[:, here] = vectors.flatten(1)[:, there]
        if not first.kept.ravel()[there].any():
            return  # another catalogue has its own habits of reporting
    ages = (torch.arange(len(old.reporting)) - round(years)).clamp(0, len(old.reporting) - 1)
    network.reporting[:, ours] = old.reporting[ages][:, theirs]


def _rotation(angle: float) -> Tensor:
    """From the sine and cosine of an angle that is greater by this one, to those of the angle itself."""
    return torch.tensor([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def _common_cells(one: Lattice, other: Lattice) -> tuple[list[int], list[int]]:
    """The flat positions in each of the cells that have the same centre."""
    ours, theirs = ({own.centre((r, c)): i for i, (r, c) in enumerate(np.ndindex(own.shape))} for own in (one, other))
    common = [centre for centre in ours if centre in theirs]
    return [ours[centre] for centre in common], [theirs[centre] for centre in common]

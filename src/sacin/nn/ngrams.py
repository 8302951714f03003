"""A linear model on TF-IDF of hashed n-grams, in the parts that a submodel has."""

from typing import Any

import torch
from torch import Tensor, nn

from sacin.nn.blueprint import NgramBlueprint


class WeightedNgrams(nn.Module):
    """Each n-gram's vote for each class and, last, the square of its TF-IDF weight."""

    def __init__(self, buckets: int, classes: int) -> None:
        super().__init__()
        self.votes = nn.Embedding(buckets, classes)
        self.rarity = nn.Parameter(torch.ones(buckets))  # the inverse document frequency

    def forward(self, ids: Tensor, counts: Tensor) -> Tensor:
        weight = ((1 + counts.clamp(min=1).float().log()) * self.rarity[ids])[..., None]
        return torch.cat([self.votes(ids) * weight, weight * weight], -1)


class NormalisedSum(nn.Module):
    """The votes of a TF-IDF vector of length one, as the state of one token."""

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        total = mask[:, None] @ hidden
        return total[..., :-1] / total[..., -1:].sqrt()


class Intercept(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(classes))

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        return hidden[:, 0] + self.bias


class NgramNetwork(nn.Module):
    """It has the methods that export and the back ends use of a `Network`."""

    def __init__(self, blueprint: NgramBlueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.embeddings = WeightedNgrams(blueprint.buckets, blueprint.classes)
        self.block = NormalisedSum()
        self.head = Intercept(blueprint.classes)

    def part(self, name: str) -> nn.Module:
        return self.get_submodule(name)

    def example(self, part: str, rows: int, tokens: int) -> tuple[Tensor, Tensor]:
        if part == "embeddings":
            return torch.zeros(rows, tokens).long(), torch.ones(rows, tokens).long()
        classes = self.blueprint.classes
        shape = (tokens, classes + 1) if part == "block" else (1, classes)
        return torch.ones(rows, *shape), torch.ones(rows, tokens)

    def description(self) -> dict[str, Any]:
        return self.blueprint.model_dump()

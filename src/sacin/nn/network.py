"""An encoder, with a head on its last layer or on each, and perhaps the enhancer."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from sacin.nn.blueprint import Blueprint
from sacin.nn.enhancer import Enhancer, EnhancerHead
from sacin.nn.families import family_of
from sacin.nn.heads import ExitUnit, JudgedHead, OwnHead, make_head


class Network(nn.Module):
    """It shares the encoder's weights, so several networks can train one encoder in turn.

    For a blueprint whose head is `own`, `encoder` is a whole sequence classifier.
    """

    def __init__(self, encoder: PreTrainedModel, blueprint: Blueprint) -> None:
        super().__init__()
        self.config, self.blueprint = encoder.config, blueprint
        family = family_of(self.config)
        self.embeddings, blocks, norm = family.take_apart(cast(PreTrainedModel, encoder.base_model))
        self.embeddings.has_segments &= blueprint.segments
        self.blocks = nn.ModuleList(blocks)
        size = self.config.hidden_size
        kinds = [blueprint.exit_heads] * (len(blocks) - 1) + [blueprint.head]
        self.heads = nn.ModuleDict()
        for index, kind in enumerate(kinds):
            if kind == "own":
                takes_mean = getattr(self.config, "classifier_pooling", None) == "mean"
                self.heads[str(index)] = OwnHead(norm, family.head_layers(encoder), takes_mean)
            elif kind != "none":
                shape = (size, blueprint.head_width, blueprint.classes)
                self.heads[str(index)] = make_head(kind, *shape, norm, index < len(blocks) - 1)
        has_unit = blueprint.exit_unit and len(self.heads) > 1
        self.exit_unit = ExitUnit(size, blueprint.multi_label) if has_unit else None
        self.enhancer = None
        if layers := blueprint.enhancer_layers:
            self.enhancer = Enhancer(blocks, layers, EnhancerHead(size, blueprint, norm))

    @property
    def last_head(self) -> nn.Module:
        return self.heads[str(len(self.blocks) - 1)]

    @property
    def exit_heads(self) -> list[nn.Module]:
        return list(self.heads.values())[:-1]

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor) -> list[Tensor]:
        """The state after each layer of the encoder, (rows, tokens, size)."""
        states = [self.embeddings(ids, segments)]
        for block in self.blocks:
            states.append(block(states[-1], mask))
        return states[1:]

    def logits(self, ids: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
        return self.last_head(self(ids, segments, mask)[-1], mask)

    def part(self, name: str) -> nn.Module:
        module = self.get_submodule(name)
        if self.exit_unit and module in self.exit_heads:
            return JudgedHead(module, self.exit_unit).train(self.training)
        return module

    def example(self, part: str, rows: int, tokens: int) -> tuple[Tensor, Tensor]:
        """Inputs that the part accepts."""
        if part == "embeddings":
            return torch.zeros(rows, tokens).long(), torch.zeros(rows, tokens).long()
        return torch.zeros(rows, tokens, self.config.hidden_size), torch.ones(rows, tokens)

    def description(self) -> dict[str, Any]:
        return self.blueprint.model_dump() | {"encoder": self.config.to_dict()}

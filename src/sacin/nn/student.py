"""The student: pruned layers, each with a head, on the embeddings of the encoder it came from."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from sacin.nn.blueprint import StudentBlueprint
from sacin.nn.heads import make_head
from sacin.nn.student_layer import State, StudentLayer


class StudentNetwork(nn.Module):
    """It has the methods that export and the back ends use of a `Network`."""

    def __init__(self, blueprint: StudentBlueprint) -> None:
        super().__init__()
        self.blueprint, size = blueprint, blueprint.hidden_size
        self.blocks = nn.ModuleList(
            StudentLayer(size, layer, blueprint.is_pair) for layer in blueprint.layers
        )
        design = blueprint.layers[-1].design
        is_normed = design.norms[-1] == "after"
        norm = nn.Identity() if is_normed else nn.LayerNorm(size, design.norm_epsilon)
        shape = (size, blueprint.head_width, blueprint.classes)
        self.heads = nn.ModuleList(
            make_head(blueprint.head, *shape, norm, is_inner=True) for _ in self.blocks
        )

    @property
    def layers(self) -> list[StudentLayer]:
        return [block for block in self.blocks if isinstance(block, StudentLayer)]

    def forward(self, state: State) -> Iterator[State]:
        """The state after each layer, from the embeddings' state."""
        for block in self.blocks:
            state = State(*block(*state))
            yield state

    def part(self, name: str) -> nn.Module:
        return self.get_submodule(name)

    def example(self, part: str, rows: int, tokens: int) -> tuple[Tensor, ...]:
        """Inputs that the part accepts."""
        state = torch.zeros(rows, tokens, self.blueprint.hidden_size), torch.ones(rows, tokens)
        return state if part.startswith("heads") else (*state, torch.zeros(rows, tokens, 2).long())

    def description(self) -> dict[str, Any]:
        return self.blueprint.model_dump()

"""The sample-adaptive network: an encoder, a head on each layer, and the enhancer."""

from pathlib import Path
from typing import Self

from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedModel

from sacin.files import read_json, write_json
from sacin.nn.attention import AoAHead
from sacin.nn.encoder import take_apart
from sacin.nn.enhancer import Enhancer, EnhancerHead


class Network(nn.Module):
    def __init__(
        self, encoder: PreTrainedModel, classes: int, head_width: int, enhancer_layers: int
    ) -> None:
        super().__init__()
        self.config = encoder.config
        self.shape = {
            "classes": classes,
            "head_width": head_width,
            "enhancer_layers": enhancer_layers,
        }
        size = self.config.hidden_size
        self.embeddings, blocks = take_apart(encoder)
        self.blocks = nn.ModuleList(blocks)
        self.heads = nn.ModuleList(AoAHead(size, head_width, classes) for _ in blocks)
        self.enhancer = Enhancer(blocks, enhancer_layers, EnhancerHead(size, head_width, classes))

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor) -> list[Tensor]:
        """The state after each layer of the backbone, (rows, tokens, size)."""
        states = [self.embeddings(ids, segments)]
        for block in self.blocks:
            states.append(block(states[-1], mask))
        return states[1:]

    def save(self, folder: Path) -> None:
        write_json(folder / "network.json", {**self.shape, "encoder": self.config.to_dict()})
        save_file(self.state_dict(), folder / "weights.safetensors")

    @classmethod
    def load(cls, folder: Path, attention: str = "sdpa") -> Self:
        shape = read_json(folder / "network.json")
        config = AutoConfig.for_model(**shape.pop("encoder"))
        network = cls(AutoModel.from_config(config, attn_implementation=attention), **shape)
        network.load_state_dict(load_file(folder / "weights.safetensors"))
        return network.eval()

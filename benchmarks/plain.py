"""A trained BERT backbone and its last head, put back together as transformers runs them."""

from pathlib import Path

from torch import Tensor, nn
from transformers import AutoModel

from sacin.nn.saved import load_network


class PlainClassifier(nn.Module):
    def __init__(self, backbone: Path, attention: str) -> None:
        super().__init__()
        network = load_network(backbone, attention)
        if network.config.model_type != "bert":
            raise SystemExit(f"the peers take BERT encoders, and not {network.config.model_type}")
        self.encoder = AutoModel.from_config(network.config)
        self.encoder.embeddings = network.embeddings.inner
        self.encoder.encoder.layer = nn.ModuleList(block.inner for block in network.blocks)
        self.head = network.last_head
        self.eval()

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
        output = self.encoder(input_ids=ids, token_type_ids=segments, attention_mask=mask)
        hidden = output.last_hidden_state
        return self.head(hidden, mask.to(hidden.dtype))

"""A trained backbone and its last head, put back together as transformers runs them."""

from pathlib import Path

from torch import Tensor, nn
from transformers import AutoModel

from sacin.nn.saved import load_network


class PlainClassifier(nn.Module):
    def __init__(self, backbone: Path, attention: str) -> None:
        super().__init__()
        network = load_network(backbone, attention)
        family, layers = network.config.model_type, {"bert": "encoder", "distilbert": "transformer"}
        if family not in layers:
            raise SystemExit(f"the peers take BERT and DistilBERT encoders, and not {family}")
        self.encoder = AutoModel.from_config(network.config)
        self.has_segments = network.embeddings.has_segments
        self.encoder.embeddings = network.embeddings.inner
        stack = self.encoder.get_submodule(layers[family])
        stack.layer = nn.ModuleList(block.inner for block in network.blocks)
        self.head = network.last_head
        self.eval()

    def forward(self, ids: Tensor, segments: Tensor, mask: Tensor) -> Tensor:
        more = {"token_type_ids": segments} if self.has_segments else {}
        output = self.encoder(input_ids=ids, attention_mask=mask, **more)
        hidden = output.last_hidden_state
        return self.head(hidden, mask.to(hidden.dtype))

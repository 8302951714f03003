"""A module for each architecture, named after its `model_type`."""

import pkgutil
from importlib import import_module
from typing import Protocol, cast

from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from sacin.nn.encoder import Anatomy, Block, LayerAnatomy

ARCHITECTURES = [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


class Family(Protocol):
    def take_apart(self, encoder: PreTrainedModel) -> Anatomy: ...
    def layer_anatomy(self, block: Block, config: PreTrainedConfig) -> LayerAnatomy: ...
    def head_layers(self, classifier: PreTrainedModel) -> list[nn.Module]: ...
    def max_tokens(self, config: PreTrainedConfig) -> int: ...


def family_of(config: PreTrainedConfig) -> Family:
    return cast(Family, import_module(f"{__name__}.{config.model_type.replace('-', '_')}"))

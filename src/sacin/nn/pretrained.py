"""Loading a checkpoint from the hub, a folder or S3, with no pickle and no remote code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    TokenizersBackend,
)

from sacin.errors import SacinError
from sacin.nn.families import ARCHITECTURES, family_of
from sacin.storage import is_remote, local_copy


@contextmanager
def _loading(name: str) -> Iterator[str]:
    """Yield the name or path to give transformers, and turn its errors into one message."""
    # transformers lists every weight of the checkpoint's own head, which we never want.
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield str(local_copy(name)) if is_remote(name) else name
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        raise SacinError(
            f"the encoder '{name}' must be a hub name or a folder, with a config, a tokenizer "
            f"and safetensors weights: {str(error).strip().splitlines()[0]}"
        ) from None


def load_config(name: str, layers: int | None = None) -> PreTrainedConfig:
    """Load a supported encoder's configuration, cut to its first `layers` if that is given."""
    with _loading(name) as source:
        fields, _ = PreTrainedConfig.get_config_dict(source)
        # Before transformers can object to an architecture that it does not know.
        if (architecture := fields.get("model_type")) and architecture not in ARCHITECTURES:
            raise SacinError(
                f"the encoder '{name}' is a {architecture} model; "
                f"supported architectures: {', '.join(ARCHITECTURES)}"
            )
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    if layers is not None:
        config.num_hidden_layers = layers
        if hasattr(config, "layer_types"):
            config.layer_types = config.layer_types[:layers]
    return config


def load_auto_tokenizer(name: str) -> TokenizersBackend:
    """Load transformers' own tokenizer, which must be a fast one."""
    with _loading(name) as source:
        wrapper = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    if not isinstance(wrapper, TokenizersBackend):
        raise SacinError(
            f"the encoder '{name}' has a {type(wrapper).__name__}, which runs only in Python. "
            "sacin needs a fast tokenizer, one that can be saved as tokenizer.json"
        )
    # Given a folder with no vocabulary, transformers makes one of special tokens alone.
    if len(wrapper) <= len(wrapper.all_special_tokens):
        raise SacinError(f"the encoder '{name}' has no tokenizer files")
    return wrapper


def load_tokenizer(name: str) -> tuple[Tokenizer, int | None]:
    """Load the tokenizer with no padding or truncation, and its unknown token's id."""
    wrapper = load_auto_tokenizer(name)
    # Through its saved form, so that it has no setting that the served one would lack.
    tokenizer = Tokenizer.from_str(wrapper.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer, wrapper.unk_token_id


def load_encoder(name: str, layers: int | None = None) -> PreTrainedModel:
    encoder, missing = _load_weights(AutoModel, name, load_config(name, layers))
    if missing := [key for key in missing if not key.startswith("pooler.")]:
        raise SacinError(f"the encoder '{name}' lacks the weight {min(missing)}")
    return encoder


def load_classifier(name: str) -> PreTrainedModel:
    """Load a fine-tuned sequence classifier, or say why it cannot be accelerated."""
    config = load_config(name)
    if getattr(config, "is_decoder", False):
        raise SacinError(f"'{name}' has is_decoder set, and sacin runs no causal attention")
    if not hasattr(family_of(config), "head_layers"):
        raise SacinError(f"the family {config.model_type} has no head_layers, to find its head")
    classifier, missing = _load_weights(AutoModelForSequenceClassification, name, config)
    made_for = config.architectures or ["ForSequenceClassification"]
    if missing or not made_for[0].endswith("ForSequenceClassification"):
        cause = f"it lacks the weight {min(missing)}" if missing else f"it is a {made_for[0]}"
        raise SacinError(
            f"'{name}' has no trained head for sequence classification: {cause}. "
            "To train one, use `sacin run` with it as model.backbone"
        )
    if config.problem_type == "regression" or (
        config.num_labels == 1 and not is_multi_label(config)
    ):
        raise SacinError(f"'{name}' is for regression: it gives a number, and no class to agree on")
    if len(set(labels := labels_of(config))) < len(labels):
        raise SacinError(f"the id2label of '{name}' gives two classes the same name")
    return classifier


def labels_of(config: PreTrainedConfig) -> list[str]:
    names: Any = config.id2label
    return [str(names[number]) for number in sorted(names)]


def is_multi_label(config: PreTrainedConfig) -> bool:
    return config.problem_type == "multi_label_classification"


def _load_weights(
    kind: Any, name: str, config: PreTrainedConfig
) -> tuple[PreTrainedModel, list[str]]:
    """The model, and the weights that the checkpoint lacks."""
    with _loading(name) as source:
        model, report = kind.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
        )
    return model, list(report["missing_keys"])

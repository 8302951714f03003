"""Fine-tune the backbone, its heads and the enhancer."""

from importlib.metadata import version
from pathlib import Path

from accelerate.utils import set_seed

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.nn.devices import prepare_device
from sacin.nn.network import Network
from sacin.nn.pretrained import load_encoder, load_tokenizer
from sacin.runtime.tokens import TOKENIZER_FILE, tokenize
from sacin.training.batches import Examples
from sacin.training.checkpoint import Checkpoint
from sacin.training.dual_loss import DualLoss
from sacin.training.fingerprint import code_hash, fingerprint
from sacin.training.loop import Trainer, make_accelerator


def run(splits: Path, profile: Path, checkpoint: Path, trained: Path, settings: Settings) -> None:
    dataset, chosen = Dataset.load(splits), read_json(profile / "profile.json")
    device = prepare_device(settings.device, settings.threads)
    tokenizer, _ = load_tokenizer(chosen["backbone"])
    tokenizer.enable_truncation(chosen["max_length"])
    train, selection = (
        Examples(tokenize(tokenizer, dataset.texts(split)), dataset.classes(split))
        for split in ("train", "selection")
    )

    encoder = load_encoder(chosen["backbone"])
    encoder.get_input_embeddings().requires_grad_(not settings.train.freeze_word_embeddings)
    set_seed(settings.seed)
    model = settings.model
    network = Network(encoder, len(dataset.labels), model.head_width, model.enhancer_layers)
    this_run = fingerprint(
        network, train, settings.train, settings.method, str(settings.seed), str(network.config)
    )
    accelerator = make_accelerator(device, settings.train.mixed_precision)
    trainer = Trainer(DualLoss(network, settings.train), settings.train, accelerator)
    history = trainer.fit(train, selection, settings.seed, Checkpoint(checkpoint, this_run))

    (trained / "backbone").mkdir(parents=True)
    network.save(trained / "backbone")
    tokenizer.save(str(trained / "backbone" / TOKENIZER_FILE), pretty=False)
    write_json(trained / "history.json", history)
    write_json(
        trained / "provenance.json",
        {
            "data": {key: dataset.summary[key] for key in ("name", "sha256", "splits")},
            "backbone": chosen["backbone"],
            "max_length": chosen["max_length"],
            "code": {"training_sha256": code_hash()}
            | {package: version(package) for package in ("sacin", "torch", "transformers")},
        },
    )

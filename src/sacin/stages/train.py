"""Fine-tune the backbone, its heads and the enhancer."""

from functools import partial
from importlib.metadata import version
from pathlib import Path

from accelerate.utils import set_seed

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.hardware import usable_cpus
from sacin.nn.devices import prepare_device
from sacin.nn.network import Network
from sacin.nn.pretrained import load_encoder, load_tokenizer
from sacin.runtime.tokens import TOKENIZER_FILE, tokenize
from sacin.training.batches import Examples
from sacin.training.checkpoint import Checkpoint
from sacin.training.dual_loss import DualLoss
from sacin.training.fingerprint import code_hash, fingerprint
from sacin.training.launch import launch, process_count
from sacin.training.loop import Trainer, make_accelerator


def run(
    splits: Path, profile: Path, checkpoint: Path, trained: Path, history: Path, settings: Settings
) -> None:
    device = prepare_device(settings.device, settings.threads)
    processes = process_count(settings.train.processes, device)
    work = partial(_train, splits, profile, checkpoint, trained, history, settings, processes)
    launch(work, processes, device)


def _train(
    splits: Path,
    profile: Path,
    checkpoint_file: Path,
    trained: Path,
    history: Path,
    settings: Settings,
    processes: int,
) -> None:
    dataset, chosen = Dataset.load(splits), read_json(profile / "profile.json")
    threads = max(1, (settings.threads or usable_cpus()) // processes)
    accelerator = make_accelerator(settings.device, threads, settings.train.mixed_precision)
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
    if accelerator.process_index:  # the same weights, but other dropout
        set_seed(settings.seed ^ accelerator.process_index)
    circumstances = repr((settings.method, settings.seed, processes, network.config))
    this_run = fingerprint(network, train, settings.train, circumstances)
    checkpoint = Checkpoint(checkpoint_file, this_run, settings.train.checkpoint_store)
    trainer = Trainer(DualLoss(network, settings.train, processes), settings.train, accelerator)
    steps = trainer.fit(train, selection, settings.seed, checkpoint)
    if not accelerator.is_main_process:
        return

    (trained / "backbone").mkdir(parents=True)
    network.save(trained / "backbone")
    tokenizer.save(str(trained / "backbone" / TOKENIZER_FILE), pretty=False)
    write_json(history, steps)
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
    checkpoint.discard_copy()

"""Training in two CPU processes under DDP."""

import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from toys import SMALL, make_network, make_rows, write_csv

from sacin import storage
from sacin.config import TrainSettings
from sacin.errors import SacinError
from sacin.files import read_json, write_json
from sacin.nn.pretrained import load_tokenizer
from sacin.params import load_settings
from sacin.runtime.tokens import Subwords
from sacin.stages.graph import run_stage
from sacin.training.batches import Examples
from sacin.training.checkpoint import Checkpoint
from sacin.training.launch import launch
from sacin.training.loop import Trainer, make_accelerator
from sacin.training.recipes.dual_loss import DualLoss

CPU = torch.device("cpu")


def train_and_save(backbone, folder, starved_rank):
    accelerator = make_accelerator("cpu", 1, mixed_precision=False)
    rank = accelerator.process_index
    tokenizer, _ = load_tokenizer(str(backbone))
    tokenizer.enable_truncation(48)
    texts = [text for text, _ in make_rows(321)]  # the last batch has one row for two processes
    examples = Examples(Subwords(tokenizer)(texts), np.array(["spy" in t for t in texts], int))

    network = make_network(backbone, classes=2, enhancer_layers=2)
    torch.manual_seed(rank)
    settings = TrainSettings(epochs=1, batch_size=8, complex_share=0.3)
    recipe = DualLoss(network, settings, processes=2)
    if rank == starved_rank:
        recipe.threshold.register_forward_hook(lambda *call: torch.zeros_like(call[-1]))
    trainer = Trainer(recipe, accelerator)
    history = trainer.fit(examples, examples, 0, Checkpoint(folder / "unused", "none"))
    write_json(folder / f"{rank}.json", [n for n, step in enumerate(history) if "loss2" in step])
    save_file(recipe.state_dict(), folder / f"{rank}.safetensors")


@pytest.mark.parametrize("starved_rank", [None, 0], ids=["uneven", "one gets none"])
def test_processes_with_uneven_complex_rows_end_with_equal_weights(
    backbone, tmp_path, starved_rank
):
    launch(partial(train_and_save, backbone, tmp_path, starved_rank), 2, CPU)
    first_steps, second_steps = (read_json(tmp_path / f"{rank}.json") for rank in (0, 1))
    assert set(second_steps) - set(first_steps)
    assert bool(first_steps) == (starved_rank is None)
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first["network.enhancer.head.classifier.output.weight"].any()


def test_every_phase_runs_in_two_processes(backbone, tmp_path):
    submodels = [
        "model.ternary=true",
        "model.small=auto",
        "model.tiny=pqrnn",
        "train.tiny_epochs=2",
    ]
    submodels.append("train.complex_share=0.9")  # so that a few steps fill the buffer
    settings = load_settings(
        None, [*SMALL, f"model.backbone={backbone}", "train.processes=2", *submodels]
    )
    data = write_csv(tmp_path / "toy.csv", make_rows(200))
    run_stage("ingest", tmp_path, settings, data=str(data), test=None)
    for stage in ("profile", "train"):
        run_stage(stage, tmp_path, settings)
    figures = {name for step in read_json(tmp_path / "history.json") for name in step}
    losses = ["ternary_student.attention_loss", "heads.loss2", "tiny_model.teacher_loss"]
    assert figures >= {"loss1", "small_model.difficulty_loss", "student.state_loss", *losses}


def fail_in_the_second_process():
    if torch.distributed.get_rank() == 1:
        raise SacinError("the cause")
    torch.distributed.barrier()


def test_one_process_failing_ends_the_others():
    with pytest.raises(SacinError, match="the cause"):
        launch(fail_in_the_second_process, 2, CPU)


def test_a_preempted_run_resumes_from_the_object_store(backbone, tmp_path, s3):
    overrides = [*SMALL, f"model.backbone={backbone}", "train.processes=2", "train.epochs=2"]
    settings, folder = load_settings(None, overrides), tmp_path / "out/toy"
    data = write_csv(tmp_path / "toy.csv", make_rows(900))
    run_stage("ingest", folder, settings, data=str(data), test=None)
    run_stage("profile", folder, settings)

    overrides += [f"train.checkpoint_store={s3}", "train.checkpoint_seconds=0"]
    command = [
        sys.executable,
        "-m",
        "sacin",
        "stage",
        "train",
        "toy",
        *(f"--set={o}" for o in overrides if not o.startswith(("publish.", "calibrate."))),
    ]
    process = subprocess.Popen(command, cwd=tmp_path, start_new_session=True)
    versions = set()
    while len(versions) < 6:
        assert process.poll() is None
        versions |= set(storage.listing(s3).values())
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    shutil.rmtree(folder / ".sacin-checkpoints")  # the pod's disk goes with it

    command += ["--set=train.checkpoint_seconds=60"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "resuming after step" in result.stderr
    assert storage.listing(s3) == {}
    weights = folder / "trained/backbone/weights.safetensors"
    resumed = weights.read_bytes()
    run_stage("train", folder, settings)
    assert resumed == weights.read_bytes()

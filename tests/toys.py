"""Tiny models and made-up data."""

import csv
import random
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from transformers import AutoConfig, AutoModel, BertTokenizer

from sacin.nn.blueprint import Blueprint
from sacin.nn.network import Network
from sacin.nn.pretrained import load_encoder
from sacin.routing.cascade import Part, Step, Submodel
from sacin.routing.recording import Recording

ROOT = Path(__file__).parents[1]
MARKER = "zq7marker"  # in every toy text, and so in nothing that is published
TOPICS = {
    "007": ["spy", "agent", "gadget", "mission"],
    "NA": ["empty", "missing", "blank", "void"],
    "<b>$x$</b>": ["bold", "markup", "tag", "style"],
}
FILLER = ["the", "a", "of", "and", "very", "some", "thing", "is", "was", "it", "not", "so"]
SMALL = [
    "model.head_width=16",
    "train.learning_rate=0.002",
    "train.epochs=3",
    "train.batch_size=32",
    "train.student_epochs=1",
    "device=cpu",
    "publish.min_accuracy=0.5",
    "calibrate.budget=0.03",
]


def make_checkpoint(folder, layers=6, seed=0, family="bert", size=32, **fields):
    """Every family gets BERT's kind of tokenizer: what differs between them is the layers."""
    special = ["[UNK]", "[PAD]"] if "roberta" in family else ["[PAD]", "[UNK]"]
    words = [*special, "[CLS]", "[SEP]", "[MASK]", *FILLER, *chain(*TOPICS.values())]
    BertTokenizer(vocab={word: index for index, word in enumerate(words)}).save_pretrained(folder)
    particular = {
        "distilbert": {"hidden_dim": 2 * size},
        "roberta": {"type_vocab_size": 1},
        "xlm-roberta": {"type_vocab_size": 1},
        "modernbert": {"local_attention": 6, "cls_token_id": 2, "sep_token_id": 3}
        | {"bos_token_id": 2, "eos_token_id": 3},
    }
    shared = {
        "vocab_size": len(words),
        "hidden_size": size,
        "num_hidden_layers": layers,
        "num_attention_heads": 4,
        "intermediate_size": 2 * size,
        "max_position_embeddings": 48,
        "initializer_range": 0.1,
        "pad_token_id": words.index("[PAD]"),
    }
    config = AutoConfig.for_model(family, **shared | particular.get(family, {}) | fields)
    torch.manual_seed(seed)
    AutoModel.from_config(config).save_pretrained(folder)
    return folder


def make_network(checkpoint, **choices):
    torch.manual_seed(0)
    defaults = {"classes": 3, "head_width": 16, "enhancer_layers": 3, "exit_unit": True}
    return Network(load_encoder(str(checkpoint)), Blueprint(**defaults | choices))


def make_rows(count, seed=0):
    """(text, label). Most topic words are the label's own, so some rows are hard."""
    generator = random.Random(seed)
    rows = []
    for _ in range(count):
        label = generator.choice(list(TOPICS))
        topics = [
            label if generator.random() < 0.8 else generator.choice(list(TOPICS)) for _ in range(3)
        ]
        words = [generator.choice(TOPICS[topic]) for topic in topics]
        words += [MARKER, *generator.choices(FILLER, k=generator.randint(2, 16))]
        generator.shuffle(words)
        rows.append((" ".join(words), label))
    return rows


def make_tagged_rows(count, seed=0):
    """(text, labels): each topic is in a row or not, whatever the others are."""
    generator, rows = random.Random(seed), []
    for _ in range(count):
        labels = [topic for topic in sorted(TOPICS) if generator.random() < 0.45]
        words = [word for topic in labels for word in generator.choices(TOPICS[topic], k=2)]
        words += [MARKER, *generator.choices(FILLER, k=generator.randint(4, 12))]
        generator.shuffle(words)
        rows.append((" ".join(words), labels))
    return rows


def write_csv(path, rows, header=("text", "label")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def make_submodel(name="backbone", layers=12, enhancer_layers=3):
    """Each block costs 100 FLOPs a token, and each head 1 a row."""

    def step(step_name, layer, route, corrects=None):
        block, head = Part(name="block", flops=(0, 100, 0)), Part(name="head", flops=(1, 0, 0))
        return Step(
            name=step_name, block=block, head=head, layer=layer, route=route, corrects=corrects
        )

    steps = [step(f"{name}{n}", n, "exit" if n < layers else "full") for n in range(1, layers + 1)]
    steps += [
        step(f"enhancer{n}", layers + n, "enhanced", f"{name}{layers}")
        for n in range(1, enhancer_layers + 1)
    ]
    return Submodel(
        name=name, kind="encoder", embeddings=Part(name="embeddings"), steps=tuple(steps)
    )


def make_recording(logits, gates=None):
    """From backbone logits (layers, rows, classes). The enhancer adds 1 to class 0's logit."""
    layers, rows, classes = logits.shape
    arrays = {"tokens.backbone": np.full(rows, 10), "truncated.backbone": np.zeros(rows, bool)}
    arrays |= {f"logits.backbone{n + 1}": logits[n] for n in range(layers)}
    for n in range(3):
        arrays[f"logits.enhancer{n + 1}"] = np.tile(np.eye(classes)[0], (rows, 1))
        arrays[f"scalar.enhancer{n + 1}"] = np.full(rows, -9.0) if gates is None else gates[n]
    return Recording([make_submodel(layers=layers)], arrays)


def behind_a_small_model(backbone, small_logits):
    """Of two layers, with a head on the second alone."""
    first, second = (
        step.model_copy(update={"route": "small"}) for step in make_submodel("small", 2, 0).steps
    )
    steps = (first.model_copy(update={"head": None}), second)
    small, rows = make_submodel("small").model_copy(update={"steps": steps}), len(small_logits)
    arrays = {"tokens.small": np.full(rows, 5), "truncated.small": np.ones(rows, bool)}
    arrays["logits.small2"] = np.array(small_logits)
    return Recording([small, *backbone.submodels], backbone.arrays | arrays)

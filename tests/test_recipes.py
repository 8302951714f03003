import copy
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from scipy import stats
from toys import make_checkpoint, make_network

from sacin.config import TrainSettings
from sacin.nn.packing import pack, unpack
from sacin.training.batches import TrainingBatch
from sacin.training.few_bits import int8, rounded, ternary
from sacin.training.recipes.difficulty_aware import DifficultyAware
from sacin.training.recipes.dual_loss import DualLoss
from sacin.training.recipes.frozen import HeadsFromLabels, SelfDistillation
from sacin.training.recipes.joint import JointLoss
from sacin.training.recipes.ternary import TernaryDistillation, _observe

SETTINGS = TrainSettings(batch_size=4)
IDS = torch.randint(5, 25, (4, 6), generator=torch.Generator().manual_seed(0))
BATCH = TrainingBatch(IDS, IDS * 0, torch.ones(4, 6), torch.tensor([0, 1, 2, 0]))
INNER_HEADS = tuple(f"heads.{index}" for index in range(5))


@pytest.mark.parametrize(
    ("kind", "owners"),
    [
        (DualLoss, {"loss1": ("embeddings", "blocks", "heads.5"), "inner_heads_loss": INNER_HEADS}),
        (JointLoss, {"joint_loss": ("embeddings", "blocks", "heads")}),
        (HeadsFromLabels, {"inner_heads_loss": INNER_HEADS}),
        (SelfDistillation, {"inner_heads_loss": INNER_HEADS}),
    ],
)
def test_each_loss_reaches_only_its_own_parameters(backbone, kind, owners):
    network = make_network(backbone)
    torch.nn.init.normal_(network.enhancer.head.classifier.output.weight)
    recipe = kind(network, SETTINGS, 1, False)  # every row is complex
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}

    def reached(loss):
        gradients = torch.autograd.grad(
            loss, list(trained.values()), allow_unused=True, retain_graph=True
        )
        return {name for name, g in zip(trained, gradients, strict=True) if g is not None}

    owners = owners | {"loss2": "enhancer", "exit_unit_loss": "exit_unit"}
    assert {term: reached(loss) for term, loss in recipe(BATCH).terms.items()} == {
        term: {name for name, _ in network.named_parameters() if name.startswith(prefixes)}
        for term, prefixes in owners.items()
    }
    # Clipping is by group, so a group that mixed them would let one loss scale the other's step.
    enhancer = set(network.enhancer.parameters())
    assert all(len({p in enhancer for p in group.parameters}) <= 1 for group in recipe.groups())
    assert sum(len(group.parameters) for group in recipe.groups()) == len(trained)


def head_losses(kind, backbone, probabilities, classes, targets=None):
    *inner, last = torch.tensor(probabilities).log()
    batch = BATCH._replace(classes=torch.tensor(classes), targets=targets)
    terms = kind(make_network(backbone), SETTINGS).head_losses(inner, last, batch)
    return {name: term.item() for name, term in terms.items()}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (JointLoss, {"joint_loss": -(np.log(0.5) + 2 * np.log(0.25) + 3 * np.log(0.8)) / 6}),
        (HeadsFromLabels, {"inner_heads_loss": -np.log(0.5) - np.log(0.25)}),
        (
            SelfDistillation,
            {"inner_heads_loss": sum(stats.entropy([0.8, 0.2], [p, 1 - p]) for p in (0.5, 0.25))},
        ),
    ],
)
def test_worked_losses(backbone, kind, expected):
    heads = [[[0.5, 0.5]], [[0.25, 0.75]], [[0.8, 0.2]]]
    assert head_losses(kind, backbone, heads, [0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("is_hard", "expected"),
    # Two easy rows at 0.95 and 0.7 against a hard one at 0.6: only the second is short, by 0.2.
    [([False, False, True], 0.5 * 0.2 / 2), ([False] * 3, 0), ([True] * 3, 0)],
)
def test_the_difficulty_aware_loss(backbone, is_hard, expected):
    last = [[[0.95, 0.05], [0.3, 0.7], [0.6, 0.4]]]
    losses = head_losses(DifficultyAware, backbone, last, [0, 1, 1], torch.tensor(is_hard))
    assert losses["difficulty_loss"] == pytest.approx(expected, abs=1e-6)


def test_unlabelled_rows_teach_the_heads_and_never_the_enhancer(backbone):
    recipe = SelfDistillation(make_network(backbone), TrainSettings(), 1, False).train()
    labelled = recipe(BATCH).terms["inner_heads_loss"]
    recipe.buffer.pop(4)
    terms = recipe(BATCH._replace(classes=torch.tensor([-1, 2, -1, -1]))).terms
    assert terms["inner_heads_loss"] == labelled  # so the frozen encoder had no dropout either
    assert recipe.buffer.waiting.classes.tolist() == [2]


def test_ternary_weights():
    weight = torch.tensor([[0.1, -1.0, 2.0, -0.5], [0.1, 0.3, -0.3, 0.1]])
    # The mean magnitude is 0.55, so the cut is 0.385; by row, the cuts are 0.63 and 0.14.
    a = 3.5 / 3
    torch.testing.assert_close(ternary(weight), torch.tensor([[0, -a, a, -a], [0, 0, 0, 0]]))
    expected = torch.tensor([[0, -1.5, 1.5, 0], [0, 0.3, -0.3, 0]])
    torch.testing.assert_close(ternary(weight, by_row=True), expected)


def test_gradients_pass_straight_through_the_rounding():
    linear = torch.nn.Linear(2, 1, bias=False)
    linear.weight.data = torch.tensor([[0.1, 2.0]])
    with rounded(ternary, linear):
        output = linear(torch.tensor([[127.0, 3.4]]))
        output.backward()
        (latent,) = linear.parameters()
        assert (output.item(), latent.grad.tolist()) == (6, [[127, 3]])
    assert linear.weight.tolist() == [[0, 2]]
    assert linear(torch.tensor([[127.0, 3.5]])).item() == 7


@pytest.mark.parametrize(
    ("rounding", "bits"),
    [(ternary, 2), (partial(ternary, by_row=True), 2), (int8, 8), (torch.clone, 32)],
)
def test_packing_loses_nothing(rounding, bits):
    weight = rounding(torch.randn(200, 1024, generator=torch.Generator().manual_seed(0))).numpy()
    packed = pack({"w": weight})
    assert sum(array.nbytes for array in packed.values()) * 8 / weight.size == pytest.approx(
        bits, abs=0.05
    )
    np.testing.assert_array_equal(unpack(packed)["w"], weight)


@pytest.mark.parametrize("family", ["bert", "distilbert", "modernbert"])
def test_ternary_distillation_sees_the_scores_behind_transformers_attention(tmp_path, family):
    teacher = make_network(make_checkpoint(tmp_path, 2, family=family)).eval()
    _, _, scores = _observe(teacher, BATCH)
    reference = transformers.AutoModel.from_pretrained(tmp_path, attn_implementation="eager")
    expected = reference(input_ids=IDS, output_attentions=True).attentions
    torch.testing.assert_close((scores[0] / 8**0.5).softmax(-1), expected[0])

    recipe = TernaryDistillation(copy.deepcopy(teacher), teacher, SETTINGS).train()
    assert max(recipe(BATCH).terms.values()) < 1e-6
    with rounded(ternary, recipe.student.blocks):
        assert min(recipe(BATCH).terms.values()) > 1e-6

"""The student: its layers, token dropping, plan, costs and serving."""

import shutil

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from toys import make_checkpoint, make_network, make_rows

import sacin
from sacin.export.describe import describe
from sacin.export.trace import graph_of
from sacin.nn.blueprint import LayerBlueprint, LayerDesign, StudentBlueprint
from sacin.nn.families import ARCHITECTURES, family_of
from sacin.nn.student import StudentNetwork
from sacin.nn.student_layer import State, StudentLayer
from sacin.nn.token_dropping import LEAST_TOKENS, TokenDropper
from sacin.routing.policies import Thresholds
from sacin.routing.recording import Recording
from sacin.runtime.tokens import Tokens, positions_of
from sacin.training.student.plan import plan_layers
from sacin.training.student.pruning import cheaper_design, copy_layer, refit, whole_layer
from sacin.training.student.sensitivity import SHARES, LayerSensitivity, sensitivities
from sacin.training.student.splicing import Splicer

DESIGN = LayerDesign(head_size=8, activation="gelu", norm_epsilon=1e-12)
TEXTS = [text for text, _ in make_rows(60, seed=9)]
ONE_LABEL = torch.zeros(0)


def state_of(hidden, lengths, second_from=None):
    rows, tokens, _ = hidden.shape
    places = torch.arange(tokens).expand(rows, -1)
    sides = places >= (second_from or tokens)
    mask = (places < torch.tensor(lengths)[:, None]).float()
    return State(hidden, mask, torch.stack([places, sides], -1))


def encoder_and_state(folder, family="bert"):
    network = make_network(make_checkpoint(folder, layers=3, family=family)).eval()
    ids = torch.randint(5, 25, (40, 20), generator=torch.Generator().manual_seed(0))
    state = state_of(network.embeddings(ids, 0 * ids).detach(), [20, 13] * 20)
    anatomies = [family_of(network.config).layer_anatomy(b, network.config) for b in network.blocks]
    return network, ids, state, anatomies


@pytest.mark.parametrize("family", ARCHITECTURES)
@pytest.mark.parametrize("training", [True, False])
def test_an_unpruned_layer_computes_what_transformers_does(tmp_path, family, training):
    network, ids, state, anatomies = encoder_and_state(tmp_path, family)
    real = state.mask.bool()
    for anatomy, expected in zip(anatomies, network(ids, 0 * ids, state.mask), strict=True):
        state = State(*whole_layer(anatomy).train(training)(*state))
        torch.testing.assert_close(state.hidden[real], expected[real], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["bert", "modernbert"])
def test_silu_stands_in_for_gelu(tmp_path, family):
    _, _, state, (anatomy, *_) = encoder_and_state(tmp_path, family)
    design = cheaper_design(anatomy.design)
    layer = StudentLayer(32, LayerBlueprint(design=design, widths=(32, 64)), False)
    copy_layer(layer, anatomy, [torch.arange(32), torch.arange(64)])
    assert design.activation == "silu"
    assert (layer(*state)[0] - whole_layer(anatomy)(*state)[0]).abs().mean() < 0.01


def test_what_cannot_reach_the_answer_has_no_importance(tmp_path):
    network, _, state, anatomies = encoder_and_state(tmp_path)
    layers = [whole_layer(anatomy) for anatomy in anatomies]
    layers[1].attention.project.weight[:, 8:16] = 0
    layers[1].feed_forward.project.weight[:, :5] = 0
    measured = sensitivities(layers, network.last_head, [state], ONE_LABEL)[1]
    assert (measured.heads == 0).tolist() == [False, True, False, False]
    assert (measured.neurons == 0).nonzero().flatten().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_refitting_makes_up_for_a_neuron_that_has_a_twin(tmp_path, mixed_precision):
    _, _, state, (anatomy, *_) = encoder_and_state(tmp_path)
    with torch.no_grad():
        for weight in anatomy.feed_forward.expand[0].parameters():
            weight[32:] = weight[:32]
    whole = whole_layer(anatomy)
    pruned = StudentLayer(32, LayerBlueprint(design=anatomy.design, widths=(32, 32)), False)
    copy_layer(pruned, anatomy, [torch.arange(32)] * 2)

    def error():
        return (pruned(*state)[0] - whole(*state)[0]).abs().mean()

    with torch.autocast("cpu", enabled=mixed_precision):
        before = error()
        refit([pruned], [whole], [state])
        assert error() < before / 10


def dropper_by_first_channel(keep, is_pair=False):
    dropper = TokenDropper(2, keep, is_pair)
    dropper.score[0] = 1
    return dropper


def kept_places(dropper, state):
    _, mask, positions = dropper(*state)
    return [row[real.bool(), 0].tolist() for row, real in zip(positions, mask, strict=True)]


def test_each_row_keeps_its_own_share_its_best_tokens_and_its_first():
    rising = torch.arange(100.0)[None, :, None].expand(3, -1, 2)
    long, medium, short = kept_places(dropper_by_first_channel(0.5), state_of(rising, [100, 40, 7]))
    assert long == [0, *range(99, 50, -1)]
    assert medium == [0, *range(39, 40 - LEAST_TOKENS, -1)]
    assert sorted(short) == list(range(7))


def test_a_pair_keeps_a_share_of_each_half():
    rising = torch.arange(160.0)[None, :, None].expand(1, -1, 2)
    (kept,) = kept_places(dropper_by_first_channel(0.5, True), state_of(rising, [160], 60))
    assert (kept[0], sorted(kept)) == (0, [0, *range(31, 60), *range(110, 160)])


def test_the_second_text_starts_after_the_first_separator():
    ids = np.array([[2, 7, 3, 8, 9, 3], [2, 7, 3, 0, 0, 0]])
    assert positions_of(ids, np.array([6, 3]))[0, :, 1].tolist() == [0, 0, 0, 1, 1, 1]


def test_splicing_keeps_lengths_and_separators_and_uses_real_words():
    ids = np.array([2, *range(10, 30), 3, *range(30, 40), 3, 2, *range(40, 50), 3, 50, 3])
    tokens = Tokens(ids, 0 * ids, np.array([33, 14]), np.zeros(2, bool))
    padded = tokens.padded(np.array([0, 1] * 50))
    before, mask = torch.from_numpy(padded.ids), torch.from_numpy(padded.mask)
    torch.manual_seed(0)
    after = Splicer(tokens, is_pair=False)(before, mask)
    assert torch.equal(after[before < 10], before[before < 10])
    assert (after[before >= 10] >= 10).all()
    assert 0.08 < (after != before).sum() / mask.sum() < 0.2
    assert 0.4 < (after == before).all(1).float().mean() < 0.7


def planned(importance, length, share, retained=SHARES**0.01):
    """For layers of 4 heads and 96 neurons, whose units matter less and less."""
    whole = [StudentLayer(32, LayerBlueprint(design=DESIGN, widths=(32, 96)), False)] * 6
    measured = [
        LayerSensitivity(
            each * 24 / torch.arange(1, 5), each / torch.arange(1, 97), None, retained, None
        )
        for each in importance
    ]
    plans = plan_layers(whole, measured, np.full(10, length), False, 2, share)
    return [plan.blueprint for plan in plans]


@pytest.mark.parametrize("share", [0.1, 0.3, 0.6])
def test_the_plan_spends_its_share_of_the_flops(share):
    def flops(attention, neurons):
        return attention * (8 * 32 + 4 * 10) + neurons * 4 * 32

    spent = sum(flops(*layer.widths) for layer in planned([1] * 6, 10, share))
    assert share - 0.1 < spent / (6 * flops(32, 96)) <= share


def test_layers_that_do_not_matter_go_but_only_from_the_top():
    assert len(planned([1, 1, 1, 1e-6, 1e-6, 1e-6], 10, 0.2)) == 3
    top_heavy = planned([1e-6, 1, 1, 1, 1, 1], 10, 0.3)
    assert (len(top_heavy), top_heavy[0].widths) == (6, (0, 0))


def test_tokens_are_dropped_only_from_long_texts_in_which_few_matter():
    def drops(*arguments):
        return any(layer.keep < 1 for layer in planned([1] * 6, *arguments))

    assert (drops(100, 0.3), drops(20, 0.3), drops(100, 0.3, SHARES)) == (True, False, False)


def test_cost_follows_the_tokens_that_reach_each_part(classifier):
    layers = [LayerBlueprint(design=DESIGN, widths=(16, 10), keep=keep) for keep in (0.5, 1)]
    sizes = {"classes": 3, "hidden_size": 32, "head_width": 8}
    network = StudentNetwork(StudentBlueprint(**sizes, head="linear", is_pair=False, layers=layers))
    student = describe(network.eval(), "student", base=classifier.manifest.reference)
    arrays = {"tokens.student": [100], "kept.student_1": [50], "truncated.student": [False]}
    arrays["logits.student_2"] = [[0.0, 1.0, 0.0]]
    recording = Recording([student], {name: np.array(array) for name, array in arrays.items()})
    policy = Thresholds(thresholds={}, last="student_2")

    def attention(tokens):
        return 4 * 2 * 32 * 16 * tokens + 2 * 2 * 16 * tokens**2

    feed_forward, head = 2 * 2 * 32 * 10 * 50, 2 * 32 * 50 + 2 * 32 * 3
    scoring = 2 * 32 * 100
    expected = attention(100) + scoring + attention(50) + 2 * feed_forward + head
    assert recording.flops(policy, recording.replay(policy)).tolist() == [expected]


@pytest.mark.slow
def test_layers_of_any_widths_export_from_shared_traces(tmp_path):
    _, _, state, anatomies = encoder_and_state(tmp_path, "modernbert")
    layers = [
        LayerBlueprint(design=anatomies[1].design, widths=widths)
        for widths in [(0, 0), (8, 0), (16, 0), (24, 1), (8, 5), (16, 9)]
    ]
    sizes = {"classes": 3, "hidden_size": 32, "head_width": 8}
    network = StudentNetwork(StudentBlueprint(**sizes, head="aoa", is_pair=False, layers=layers))
    for index, layer in enumerate(network.eval().layers):
        session = ort.InferenceSession(graph_of(network, f"blocks.{index}").SerializeToString())
        names = [node.name for node in session.get_inputs()]
        hidden, *_ = session.run(None, dict(zip(names, map(np.asarray, state), strict=True)))
        real = state.mask.bool()
        np.testing.assert_allclose(hidden[real], layer(*state)[0][real].detach(), atol=1e-4)


def test_the_default_run_has_a_cheap_student_that_follows_the_encoder(finished_run, classifier):
    submodels = classifier.manifest.submodels
    assert [submodel.name for submodel in submodels] == ["tiny", "student", "backbone"]
    recording = Recording.load(finished_run / "logits/test.npz", submodels)
    blocks = [sum(step.block.cost(np.array(15)) for step in s.steps[:6]) for s in submodels[1:]]
    assert blocks[0] <= 0.21 * blocks[1]
    outcome = recording.replay(Thresholds(thresholds={}, last=submodels[1].last_step.name))
    assert np.mean(outcome.classes == recording.reference) > 0.8  # chance is a third
    graphs = [onnx.load(path) for path in (finished_run / "model/student").glob("blocks.*.onnx")]
    operators = {node.op_type for graph in graphs for node in graph.graph.node}
    assert "MatMulIntegerToFloat" in operators
    assert not operators & {"Clip", "ReduceMin", "Transpose"}


def loaded(model):
    return {name: set(engine.backend.parts) for name, engine in model.scheduler.engines.items()}


def test_a_point_that_ends_in_the_student_loads_only_what_it_runs(finished_run):
    model = sacin.load(finished_run / "model")
    outcome = model.scheduler.route(TEXTS, Thresholds(thresholds={}, last="student_1"))
    assert (set(outcome.routes), set(outcome.layers)) == ({"student"}, {1})
    expected = {"tiny": set(), "student": {"blocks.0", "heads.0"}, "backbone": {"embeddings"}}
    assert loaded(model) == expected


def test_rows_that_the_student_passes_on_are_tokenised_once(finished_run, monkeypatch):
    model, read = sacin.load(finished_run / "model"), []
    reader = type(model.scheduler.engines["student"].reader)
    tokenise = reader.__call__
    monkeypatch.setattr(
        reader, "__call__", lambda s, texts: read.extend(texts) or tokenise(s, texts)
    )
    recording = model.scheduler.record(TEXTS)
    middle = float(np.median(1 - np.exp(recording.answers("student")[0].log_probs.max(1))))
    policy = Thresholds(thresholds={"student_1": middle}, last="layer_6")
    read.clear()
    outcome = model.scheduler.route(TEXTS, policy)
    assert read == TEXTS
    assert set(zip(outcome.routes, outcome.layers, strict=True)) == {("student", 1), ("full", 7)}
    np.testing.assert_allclose(outcome.log_probs, recording.replay(policy).log_probs, atol=1e-4)


def test_a_loaded_model_outlives_its_folder(finished_run, classifier, tmp_path):
    model = sacin.load(shutil.copytree(finished_run / "model", tmp_path / "model"))
    shutil.rmtree(tmp_path / "model")
    assert model.predict(TEXTS, "full") == classifier.predict(TEXTS, "full")

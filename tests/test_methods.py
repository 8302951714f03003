"""Every method, ablation and encoder family, through the whole pipeline."""

import mlflow
import numpy as np
import pytest
from toys import FILLER, SMALL, make_checkpoint, make_rows, write_csv

import sacin
from sacin.data.dataset import Dataset
from sacin.files import read_json
from sacin.methods import TRAINING_METHODS
from sacin.nn.families import ARCHITECTURES
from sacin.nn.saved import load_network

PAPER = {"exit", "full", "enhanced"}
ROUTES = {
    "sacin": PAPER,
    "cascadebert": {"small", "full"},
    "ternarybert": {"full"},
    "prado": {"tiny"},
    "pqrnn": {"tiny"},
}
# Family, settings, and the routes that rows must take.
CASES = [
    *(("bert", f"method={name}", ROUTES.get(name, {"exit", "full"})) for name in TRAINING_METHODS),
    *((family, "method=sacin", PAPER) for family in ARCHITECTURES if family != "bert"),
    ("bert", "method=deebert model.enhancer=true calibrate.rule=mean", PAPER),
    ("bert", "method=pabee model.enhancer=true calibrate.recall_budget.<b>$x$</b>=0.2", PAPER),
    ("bert", "method=fastbert model.enhancer=true data.unlabelled=more.txt", PAPER),
    ("modernbert", "model.ternary=true data.unlabelled=more.txt", PAPER),
    ("bert", "model.tiny=prado model.small=auto", {"tiny", "small", *PAPER}),
    ("bert", "method=pqrnn train.distil=true data.unlabelled=more.txt", {"tiny"}),
    ("bert", "model.adaptive=false", {"enhanced"}),
    ("bert", "model.convolution=false model.aoa=false", PAPER),
    ("bert", "model.head=linear model.exit_heads=none model.enhancer=false", {"full"}),
    ("bert", "method=deebert model.student=0.4", {"exit", "full"}),
]
TEXTS = [text for text, _ in make_rows(30, seed=9)] + ["", "spy " * 100]


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """Data, and one MLflow database and phase cache for all the runs."""
    folder = tmp_path_factory.mktemp("methods")
    write_csv(folder / "toy.csv", make_rows(900))
    (folder / "more.txt").write_text("\n".join(text for text, _ in make_rows(200, seed=1)))
    for family in ARCHITECTURES:
        make_checkpoint(folder / family, layers=4, family=family)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        yield folder
        mlflow.set_tracking_uri(None)


@pytest.fixture
def run(workplace, cli, tmp_path):
    def run(*choices, data="toy.csv"):
        quick = ["train.tiny_epochs=8", "model.enhancer_layers=1", "train.phase_cache=phases"]
        settings = [*SMALL, *quick, "publish.promote=false", "threads=1", *choices]
        status, _, errors = cli("run", data, "--out", tmp_path, *(f"--set={s}" for s in settings))
        assert status == 0, errors
        return tmp_path

    return run


@pytest.mark.parametrize(
    ("family", "choices", "routes"), CASES, ids=[f"{f} {c}" for f, c, _ in CASES]
)
def test_end_to_end(run, family, choices, routes):
    folder = run(f"model.backbone={family}", *choices.split())
    paper = read_json(folder / "metrics.json")["points"]["paper"]
    test, classifier = Dataset.load(folder / "splits").splits["test"], sacin.load(folder / "model")
    served = classifier.predict(test["text"])
    # By chance, none of so few test rows may take a rare route. The calibration rows must.
    calibration = classifier.predict(Dataset.load(folder / "splits").texts("calibration"))
    assert {p.route for p in served} <= {p.route for p in calibration} == routes
    assert (
        np.mean([p.label for p in served] == test["label"]) == paper["accuracy"] > 0.55
    )  # chance: 1/3
    assert np.mean([p.layers for p in served]) == paper["mean_layers"]
    assert paper["target_met"]
    logged = mlflow.get_run(read_json(folder / "mlflow.json")["run_id"]).data.metrics
    assert logged["paper.accuracy"] == paper["accuracy"]

    for backend in ("onnx", "torch"):
        scheduler = sacin.load(folder / "model", backend=backend, threads=1).scheduler
        together = scheduler.record(TEXTS).arrays
        for row, text in enumerate(TEXTS):
            for name, alone in scheduler.record([text]).arrays.items():
                np.testing.assert_allclose(alone[0], together[name][row], atol=1e-4)
    for point in ("paper", "fast"):
        alone = [classifier.predict([text], point)[0] for text in test["text"]]
        together = classifier.predict(test["text"], point)
        assert [(p.label, p.route) for p in alone] == [(p.label, p.route) for p in together]


@pytest.mark.parametrize(("family", "is_pair"), [("modernbert", False), ("roberta", True)])
def test_a_student_drops_tokens_of_long_texts_whatever_their_batch(
    run, workplace, monkeypatch, family, is_pair
):
    # A toy encoder is done after one layer, and spreads its attention over all tokens.
    monkeypatch.setattr("sacin.training.student.sensitivity._CLOSE_ENOUGH", 0)
    monkeypatch.setattr("sacin.training.student.plan._RETAINED", 0.5)
    generator = np.random.default_rng(0)

    def padded(text):
        words = [*text.split() * 4, *generator.choice(FILLER, generator.integers(0, 15))]
        return " ".join(generator.permutation(words))

    rows = [(*[padded(text), padded(text)][: 1 + is_pair], label) for text, label in make_rows(900)]
    header = ("text_a", "text_b", "label") if is_pair else ("text", "label")
    long = make_checkpoint(workplace / f"long_{family}", 3, 0, family, max_position_embeddings=200)
    data = write_csv(workplace / "long.csv", rows, header)
    folder = run(f"model.backbone={long}", "model.student=0.5", "model.enhancer=false", data=data)
    texts, recordings = Dataset.load(folder / "splits").texts("test"), []
    for backend in ("onnx", "torch"):
        scheduler = sacin.load(folder / "model", backend=backend).scheduler
        recordings.append(together := scheduler.record(texts))
        logits = f"logits.{together.submodels[1].last_step.name}"
        alone = [scheduler.record([text], ["student"]).arrays[logits][0] for text in texts]
        np.testing.assert_allclose(alone, together.arrays[logits], atol=0.02)
    arrays = recordings[0].arrays
    assert arrays["kept.student_1"].sum() < 0.85 * arrays["tokens.student"].sum()
    assert np.array_equal(arrays["kept.student_1"], recordings[1].arrays["kept.student_1"])
    assert np.mean(arrays[logits].argmax(1) == recordings[0].reference) > 0.8


def test_the_ablations_remove_their_parts(run):
    folder = run("model.backbone=bert", "model.convolution=false", "model.aoa=false")
    names = " ".join(load_network(folder / "model/backbone").state_dict())
    assert "enhancer.head.fusion.query" in names
    assert "convolution" not in names
    assert "information_and_gate" not in names


def test_a_ternary_model_is_twelve_times_smaller(run, workplace):
    wide = make_checkpoint(workplace / "wide", layers=4, size=384)
    caps = ["data.max_train_rows=64", "train.epochs=1", "train.ternary_epochs=1"]
    folder = run(f"model.backbone={wide}", "method=ternarybert", *caps) / "model/backbone"
    network = load_network(folder)
    fp32 = 4 * sum(weight.numel() for weight in network.parameters())
    assert fp32 / sum(path.stat().st_size for path in folder.iterdir()) >= 12
    assert {len(w.unique()) for w in network.blocks.parameters() if w.ndim == 2} == {3}
    assert b"MatMulIntegerToFloat" in (folder / "blocks.0.onnx").read_bytes()


def test_prado_learns_chinese_pairs_with_no_encoder_in_250_kb(run, workplace):
    generator, rows = np.random.default_rng(0), []
    for same in generator.random(1500) < 0.5:
        first, second = ("".join(map(chr, generator.integers(0x4E00, 0x5E00, 6))) for _ in "ab")
        rows.append((first, first[:3] + second[3:] if same else second, int(same)))
    data = write_csv(workplace / "pairs.csv", rows, ("text_a", "text_b", "label"))
    folder = run("method=prado", "model.backbone=absent", "train.tiny_epochs=auto", data=data)
    assert read_json(folder / "metrics.json")["points"]["full"]["accuracy"] > 0.9
    assert sum(path.stat().st_size for path in (folder / "model").rglob("*.*")) <= 250_000


@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ("method=prado model.enhancer=true", "serves no encoder"),
        ("method=accelerate model.enhancer=true", "keeps the checkpoint as it is"),
        ("data.labels=ignored", "needs labels"),
        ("method=prado model.student=auto", "serves no encoder"),
        ("model.student=1", "model.student"),
        ("method=prado model.tiny=pqrnn", "is a tiny model alone"),
        ("method=cascadebert calibrate.rule=patience", "reads inner heads"),
        ("method=deebert model.exit_heads=none", "trains inner heads"),
        ("method=pabee model.ternary=true", "must follow its teacher"),
        ("model.adaptive=false model.tiny=prado", "sends every row the same way"),
        ("calibrate.recall_budget.spam=0.1", "names 'spam', and the labels are '007'"),
        ("calibrate.rule=entropie", "'entropie' is none of"),
        ("method=prado data.unlabelled=more.txt", "would go unused"),
        ("method=fastbert data.unlabelled=absent.txt", "absent.txt"),
        ("data.unlabelled=bert/config.json", "only data.encoding applies to data.unlabelled"),
        ("method=cascadebert model.small=bert", "must cost less than the backbone"),
        ("method=cascadebert model.small=absent", "the encoder 'absent'"),
        ("model.backbone=roberta model.max_length=47", "reads at most 46"),
    ],
)
def test_what_cannot_work_is_refused_before_training(workplace, cli, tmp_path, choices, reason):
    settings = ["model.backbone=bert", *choices.replace("=absent", "=./absent").split()]
    status, _, errors = cli("run", "toy.csv", "--out", tmp_path, *(f"--set={s}" for s in settings))
    assert status == 1
    assert reason in errors.replace("./", "")
    assert "training the" not in errors


def test_unlabelled_texts_that_are_in_a_split_are_left_out(workplace, cli):
    known = [text.upper() for text, _ in make_rows(900)]
    (workplace / "mixed.txt").write_text("\n".join([*known, "new", "", "New", "newer"]))
    choices = ["--set=method=fastbert", "--set=data.unlabelled=mixed.txt"]
    _, output, _ = cli("inspect", "toy.csv", *choices)
    assert "902 left out: unlabelled" in output
    assert " 2 unlabelled texts" in output

"""The compiled pipelines, and sending them to a stand-in for Kubeflow's API."""

import http.server
import json
import os
import re
import subprocess
import threading
from unittest import mock

import boto3
import pytest
import servers
import yaml
from kfp import components, dsl
from kfp.compiler import Compiler
from toys import ROOT

from pipelines.cli import main
from sacin.stages.graph import LAYOUT, STAGES
from sacin.stages.tasks import as_task


@pytest.fixture(autouse=True)
def in_a_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_bytes((ROOT / "params.yaml").read_bytes())
    (tmp_path / "data").mkdir()
    (tmp_path / "data/own.csv").write_text("text,label\n")


def compiled(tmp_path, *settings, options=()):
    """Each task, with its container and Kubernetes options, by its display name."""
    assert main(["compile", "-o", "p.yaml", *options, *(f"--set={s}" for s in settings)]) == 0
    spec, platform = yaml.safe_load_all((tmp_path / "p.yaml").read_text())
    tasks = {}
    for key, task in spec["root"]["dag"]["tasks"].items():
        executor = spec["components"][task["componentRef"]["name"]]["executorLabel"]
        tasks[task["taskInfo"]["name"]] = task | {
            "key": key,
            "container": spec["deploymentSpec"]["executors"][executor]["container"],
            "kubernetes": platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"][
                executor
            ],
        }
    return tasks


def settings_of(task):
    return json.loads(task["inputs"]["parameters"]["settings"]["runtimeValue"]["constant"])


def test_the_graph_is_dvcs(tmp_path):
    dvc = {
        name: s["do"]
        for name, s in yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"].items()
    }
    producers = {
        path if isinstance(path, str) else next(iter(path)): name
        for name, stage in dvc.items()
        for path in [*stage["outs"], *stage.get("metrics", []), *stage.get("plots", [])]
    }
    expected = {
        name: {(producers[path], path) for path in stage.get("deps", []) if path in producers}
        for name, stage in dvc.items()
    }
    actual = {}
    for task in compiled(tmp_path).values():
        sources = [a["taskOutputArtifact"] for a in task["inputs"].get("artifacts", {}).values()]
        actual[task["key"]] = {
            (s["producerTask"], "out/${item}/" + LAYOUT[s["outputArtifactKey"]]) for s in sources
        }
    assert actual == expected | {"compare": set()}


def test_it_fans_out_with_no_loop_and_every_task_has_its_limits(tmp_path):
    tasks = compiled(
        tmp_path, "datasets=[sst2, weibo]", "cluster.seeds=[1, 2, 3]", "cluster.hours=0.5"
    )
    assert len(tasks) == 2 * (4 + 3 * 6) + 1
    assert len(tasks["compare"]["dependentTasks"]) == 6
    assert settings_of(tasks["train weibo sacin seed 3"])["seed"] == 3
    for name, task in tasks.items():
        resources = task["container"]["resources"]
        assert task["retryPolicy"]["maxRetryCount"] == 2
        assert (resources["resourceCpuRequest"], resources["resourceCpuLimit"]) == ("4", "4")
        assert resources["resourceMemoryLimit"] == ("16Gi" if name.startswith("train") else "8Gi")
        assert int(task["kubernetes"]["activeDeadlineSeconds"]) == (
            86400 if name.startswith("train") else 1800
        )
        assert ("accelerator" in resources) == name.startswith("train")
        cached = task["cachingOptions"].get("enableCache", False)
        assert cached != name.startswith(("identify", "publish", "compare"))
        assert "pip install" not in " ".join(task["container"]["command"])


def test_training_asks_for_gpus(tmp_path):
    settings = [
        "cluster.gpus=4",
        "cluster.gpu_node_selector={pool: a100}",
        "cluster.store=s3://team/x",
    ]
    train = compiled(tmp_path, *settings)["train movie_reviews sacin seed 0"]
    accelerator, options = train["container"]["resources"]["accelerator"], train["kubernetes"]
    assert (accelerator["resourceType"], accelerator["resourceCount"]) == ("nvidia.com/gpu", "4")
    assert train["container"]["image"] == "sacin-cuda:latest"
    assert options["nodeSelector"]["labels"] == {"pool": "a100"}
    assert options["tolerations"] == [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    assert [(m["mountPath"], m["medium"]) for m in options["emptyDirMounts"]] == [
        ("/dev/shm", "Memory")
    ]
    assert settings_of(train)["device"] == "cuda"
    assert settings_of(train)["train"]["checkpoint_store"].startswith("s3://team/x/checkpoints/")


def test_the_retry_window_outlasts_every_attempt(tmp_path):
    """Argo counts it from the first attempt, and makes its end the retried pod's deadline."""
    for task in compiled(tmp_path, "cluster.retries=20").values():
        policy, limit = task["retryPolicy"], int(task["kubernetes"]["activeDeadlineSeconds"])
        wait, window = (int(policy[key][:-1]) for key in ("backoffDuration", "backoffMaxDuration"))
        waits = sum(wait * policy["backoffFactor"] ** n for n in range(20))
        assert window > 21 * limit + waits
        assert waits < 3600


@pytest.mark.parametrize("setting", ["cluster.store", "train.checkpoint_store"])
def test_no_two_trainings_share_a_checkpoint_folder(tmp_path, setting):
    def folders(*settings):
        tasks = compiled(tmp_path, f"{setting}=s3://team/x", *settings)
        trainings = [settings_of(task) for name, task in tasks.items() if name.startswith("train")]
        return {training["train"]["checkpoint_store"] for training in trainings}

    together = folders("cluster.methods=[deebert, fastbert]", "cluster.seeds=[0, 1]")
    assert len(together) == 4
    assert not folders("method=deebert", "model.tiny=prado") & together
    # The same training must find its checkpoint again, and stay cached.
    assert folders("method=deebert", "calibrate.budget=0.02") < together


def test_a_new_target_changes_only_calibrates_parameters(tmp_path):
    before, after = compiled(tmp_path), compiled(tmp_path, "calibrate.exit_share=[0.4, 0.5]")
    assert [before[name]["key"] for name in before if before[name] != after[name]] == ["calibrate"]


def secret_variables(task):
    """The pod's variable for each key that the task takes from its secret."""
    secrets = task["kubernetes"]["secretAsEnv"]
    return {key["secretKey"]: key["envVar"] for secret in secrets for key in secret["keyToEnv"]}


def test_tasks_ask_the_secret_for_only_the_keys_that_it_has(tmp_path, monkeypatch):
    for name in ("AWS_SECRET_ACCESS_KEY", "MLFLOW_TRACKING_URI", "HF_TOKEN"):
        monkeypatch.setenv(name, "hunter2")
    for task in compiled(
        tmp_path, "cluster.secret=team", "cluster.secret_keys=[HF_TOKEN]"
    ).values():
        assert secret_variables(task) == {key: key for key in ("MLFLOW_TRACKING_URI", "HF_TOKEN")}
        (secret,) = task["kubernetes"]["secretAsEnv"]
        assert secret["secretName"] == "team"
        assert "optional" not in secret
    assert "hunter2" not in (tmp_path / "p.yaml").read_text()


def test_by_default_tasks_get_exactly_the_documented_secret(tmp_path):
    guide = (ROOT / "docs/kubeflow.md").read_text()
    documented = re.findall(
        r"^(\w+)=", guide.partition("<<END\n")[2].partition("\nEND")[0], re.MULTILINE
    )
    assert "AWS_SECRET_ACCESS_KEY" in documented
    for task in compiled(tmp_path).values():
        assert list(secret_variables(task)) == documented


def test_our_s3_keys_reach_the_task_and_not_kubeflows_launcher(tmp_path):
    secret = {
        "MLFLOW_TRACKING_URI": "http://127.0.0.1:1",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:2",
        "AWS_ACCESS_KEY_ID": "ours",
        "AWS_SECRET_ACCESS_KEY": "made-up",
    }
    task = compiled(tmp_path, f"cluster.secret_keys={list(secret)}")["compare"]
    pod = {variable: secret[key] for key, variable in secret_variables(task).items()}
    assert not [variable for variable in pod if variable.startswith("AWS_")]
    with mock.patch.dict(os.environ, pod | {"AWS_ACCESS_KEY_ID": "kubeflows"}), as_task():
        session = boto3.Session()
        assert session.client("s3").meta.endpoint_url == "http://127.0.0.1:2"
        assert session.get_credentials().access_key == "ours"


@pytest.mark.parametrize("index", ["", "http://127.0.0.1:9/cu126"])
def test_the_cuda_image_takes_another_torch_index(index):
    """Runs the image's install step, with a pip that only prints its arguments."""
    stage = (ROOT / "components/Containerfile").read_text().partition("AS cuda\n")[2]
    (step,) = re.findall(r"^RUN (.*)", stage.replace("\\\n", ""), re.MULTILINE)
    declared = {"CUDA_INDEX_URL": index} if "\nARG CUDA_INDEX_URL\n" in stage else {}
    script = f'pip() {{ echo "$@"; }}; python3() {{ :; }}; {step}'
    arguments = subprocess.check_output(["/bin/sh", "-c", script], env=declared, text=True).split()
    after_sacin = arguments[arguments.index("/opt/source[kubeflow]") + 1 :]
    assert after_sacin == (["--extra-index-url", index] if index else [])


def test_scoring_shards_share_one_model_and_are_never_cached(tmp_path):
    job = ["--score", "models:/a@champion", "s3://team/in", "s3://team/out", "--shards=3"]
    tasks = compiled(tmp_path, options=job)
    sources = [tasks[f"score_shard {n}"]["inputs"]["artifacts"]["model"] for n in range(3)]
    assert {source["taskOutputArtifact"]["producerTask"] for source in sources} == {"plan-scoring"}
    assert len(tasks["finish_scoring"]["dependentTasks"]) == 4
    assert not any(task["cachingOptions"].get("enableCache") for task in tasks.values())


def test_another_pipeline_can_load_the_components(tmp_path):
    assert main(["components", "-o", "yaml"]) == 0
    loaded = {p.stem: components.load_component_from_file(str(p)) for p in tmp_path.glob("yaml/*")}
    assert set(STAGES) < set(loaded)
    shown = {
        name: output.type for name, output in loaded["evaluate"].component_spec.outputs.items()
    }
    assert (shown["metrics"], shown["report"]) == ("system.Metrics@0.0.1", "system.HTML@0.0.1")

    @dsl.pipeline
    def theirs():
        loaded["validate"](splits=loaded["ingest"](data="sst2").outputs["splits"])

    Compiler().compile(theirs, str(tmp_path / "theirs.yaml"))
    assert "run_task(" in (tmp_path / "theirs.yaml").read_text()


@pytest.mark.parametrize(("seeds", "warns"), [(3, False), (20, True)])
def test_a_graph_too_large_for_one_argument_gets_a_warning(tmp_path, capsys, seeds, warns):
    fan_out = f"--set=cluster.seeds={list(range(seeds))}"
    assert main(["compile", "-o", str(tmp_path / "large.yaml"), fan_out]) == 0
    assert ("argument list too long" in capsys.readouterr().err) == warns


class Kubeflow(http.server.BaseHTTPRequestHandler):
    """Answers the calls of a submission. A number among `server.states` is an HTTP error."""

    def answer(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        path = self.path.removeprefix("/apis/v2beta1/").partition("?")[0]
        self.server.calls[self.command, path] = body
        state = self.server.states.pop(0) if path == "runs/r1" else "PENDING"
        if state == "silence":
            self.rfile.read()  # until the client gives up
            return
        status = state if isinstance(state, int) else self.server.refusals.get(path, 200)
        if self.headers.get("Authorization") != "Bearer right":
            status = 401
        reply = (
            {"experiment_id": "e1", "run_id": "r1", "state": state}
            if status == 200
            else {"message": "no"}
        )
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_POST = answer  # noqa: N815

    def log_message(self, *_):
        """Keeps standard error for the command's own lines."""


@pytest.fixture
def kubeflow(monkeypatch):
    monkeypatch.setattr("pipelines.submit.POLL_SECONDS", 0)
    monkeypatch.setattr("pipelines.submit.ANSWER_SECONDS", 2)
    monkeypatch.setenv("KFP_TOKEN", "right")
    with http.server.HTTPServer(("127.0.0.1", 0), Kubeflow) as server:
        server.calls, server.states, server.refusals = {}, [], {}
        host = f"http://127.0.0.1:{server.server_port}"
        server.submit = lambda *more: main(["submit", "--host", host, "--namespace=team", *more])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_submit(kubeflow, capsys):
    assert kubeflow.submit("--experiment=trial") == 0
    assert kubeflow.calls["POST", "experiments"] == {"display_name": "trial", "namespace": "team"}
    run = kubeflow.calls["POST", "runs"]
    assert run["experiment_id"] == "e1"
    assert set(STAGES) < set(run["pipeline_spec"]["pipeline_spec"]["root"]["dag"]["tasks"])
    assert "kubernetes" in run["pipeline_spec"]["platform_spec"]["platforms"]
    assert "/runs/details/r1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("states", "status"),
    [
        (["RUNNING", 503, 429, "SUCCEEDED"], 0),
        (["silence", "SUCCEEDED"], 0),
        (["RUNNING", "FAILED"], 1),
        (["CANCELED"], 1),
        ([404], 1),
    ],
)
def test_waiting_gives_the_runs_status(kubeflow, states, status):
    kubeflow.states = list(states)
    assert (kubeflow.submit("--wait"), kubeflow.states) == (status, [])


def test_kubeflows_refusals_are_named(kubeflow, capsys):
    assert kubeflow.submit("--token=mistaken") == 1
    errors = capsys.readouterr().err
    assert "401" in errors
    assert "mistaken" not in errors
    kubeflow.refusals["runs"] = 400
    assert kubeflow.submit() == 1
    assert '400 Bad Request: {"message": "no"}' in capsys.readouterr().err
    assert main(["submit", "--host", f"http://127.0.0.1:{servers.free_port()}"]) == 1
    assert "check --host" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--set=train.epoch=1", "unknown key"),
        ("--set=cluster.methods=[magic]", "cluster.methods"),
        ("--set=cluster.memory=lots", "cluster.memory"),
        ("--set=datasets=[sst3]", "nor in the catalog"),
        ("--set=datasets=[own.csv]", "Set cluster.store"),
        ("--set=model.backbone=data", "Set cluster.store"),
        ("--set=model.backbone=./absent", "not a folder"),
        ("--set=device=cpu", "cluster.gpus"),
        ("--set=train.processes=2", "cluster.gpus"),
        ("--score models:/a@b local.csv s3://team/out", "bad --score: input"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_sent(kubeflow, capsys, option, message):
    assert (kubeflow.submit(*option.split()), kubeflow.calls) == (1, {})
    assert message in capsys.readouterr().err

"""The manifests, against a real Kubernetes API server."""

import shutil

import pytest
import servers
import yaml
from toys import ROOT

STRICTLY = ("--validate=strict", "--warnings-as-errors", "--filename=-")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with servers.kubernetes(tmp_path_factory.mktemp("kubernetes")) as run:
        yield run


@pytest.fixture(scope="module")
def manifests(kubectl, tmp_path_factory):
    folder = tmp_path_factory.mktemp("infra") / "infra"
    shutil.copytree(ROOT / "infra", folder, ignore=shutil.ignore_patterns("passwords.env"))
    assert "passwords.env" in kubectl("kustomize", folder / "mlflow").stderr  # no default ones
    keys = ("POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY")
    (folder / "mlflow/passwords.env").write_text("".join(f"{key}=made-up\n" for key in keys))
    built = "---\n".join(
        kubectl("kustomize", folder / part).stdout for part in ("mlflow", "model-server")
    )
    result = kubectl("apply", *STRICTLY, text=built)
    assert result.returncode == 0, result.stderr
    return list(yaml.safe_load_all(built))


def pods(manifests):
    for workload in manifests:
        if workload["kind"] in ("Deployment", "StatefulSet"):
            spec = workload["spec"]["template"]["spec"]
            claims = [
                claim["metadata"]["name"]
                for claim in workload["spec"].get("volumeClaimTemplates", [])
            ]
            volumes = [
                {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims
            ]
            yield {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": workload["metadata"],
                "spec": spec | {"volumes": volumes},
            }


def test_every_pod_is_admitted_at_the_restricted_level(kubectl, manifests):
    results = [
        kubectl("create", "--dry-run=server", *STRICTLY, text=yaml.dump(pod))
        for pod in pods(manifests)
    ]
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 4


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"securityContext": {}}, "restricted"), ({"hostname_": "x"}, "unknown field")],
)
def test_the_server_would_refuse_a_bad_pod(kubectl, manifests, change, complaint):
    pod = next(pods(manifests))
    pod["spec"] |= change
    assert complaint in kubectl("create", "--dry-run=server", *STRICTLY, text=yaml.dump(pod)).stderr


def test_nothing_is_exposed_and_every_secret_exists(manifests):
    assert not {manifest["kind"] for manifest in manifests} & {"Ingress", "Gateway"}
    assert {m["spec"].get("type") for m in manifests if m["kind"] == "Service"} == {None}
    (secret,) = (manifest for manifest in manifests if manifest["kind"] == "Secret")
    variables = [v for pod in pods(manifests) for v in pod["spec"]["containers"][0].get("env", [])]
    references = [v["valueFrom"]["secretKeyRef"] for v in variables if "valueFrom" in v]
    expected = {(secret["metadata"]["name"], key) for key in secret["data"]}
    assert {(reference["name"], reference["key"]) for reference in references} == expected

import json
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse

import numpy as np
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from servers import sacin_server
from toys import MARKER, make_rows

from sacin.serving.pool import AbandonedError, Kind, Pool, QueueFullError

KEY = {"Authorization": "Bearer open sesame"}
TEXTS = [text for text, _ in make_rows(300, seed=4)]
FAST = Kind("fast")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def address(finished_run, logs):
    limits = ["--set=serve.max_texts=500", "--set=serve.max_body_bytes=100000"]
    limits += ["--set=serve.audit_share=1"]
    with sacin_server(finished_run / "model", logs, *limits, SACIN_API_KEY="open sesame") as server:
        yield server[0]


def post(address, **body):
    return requests.post(f"{address}/predict", json=body, headers=KEY, timeout=60)


def scraped(address):
    families = text_string_to_metric_families(requests.get(f"{address}/metrics", headers=KEY).text)
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_each_of_many_clients_gets_its_own_answers(address, classifier):
    questions = [([text], ("full", "fast")[n % 2]) for n, text in enumerate(TEXTS)]
    questions.insert(50, (TEXTS, "full"))
    with ThreadPoolExecutor(32) as clients:
        replies = list(
            clients.map(lambda q: post(address, texts=q[0], point=q[1]).json(), questions)
        )
    for (texts, point), reply in zip(questions, replies, strict=True):
        assert (reply["model"].partition("@")[0], reply["point"]) == ("toy.csv", point)
        for row, expected in zip(
            reply["predictions"], classifier.predict(texts, point), strict=True
        ):
            assert row.pop("probabilities") == pytest.approx(expected.probabilities, abs=1e-4)
            assert row == pytest.approx(expected.row(), abs=1e-4)


def test_route_shares_stand_beside_the_calibrated_ones(address):
    routes = [row["route"] for row in post(address, texts=TEXTS).json()["predictions"]]
    metrics = scraped(address)
    assert metrics["sacin_route_share", "exit", "paper"] == routes.count("exit") / len(TEXTS)
    assert 0.20 <= metrics["sacin_calibrated_route_share", "exit", "paper"] <= 0.25


def test_the_audit_counts_the_answers_that_full_would_not_give(address, classifier):
    def settled():
        while (metrics := scraped(address))["sacin_queued_texts",]:
            time.sleep(0.01)
        names = ("sacin_audited_total", "sacin_audit_disagreements_total")
        return np.array([metrics.get((name, "fast"), 0) for name in names])

    texts = [*TEXTS, *(f"{a} {b}" for a in ("spy", "tag") for b in ("void", "blank", "bold"))]
    fast, full = (classifier.predict(texts, point) for point in ("fast", "full"))
    differing, before = sum(a.label != b.label for a, b in zip(fast, full, strict=True)), settled()
    post(address, texts=texts, point="fast")
    assert (settled() - before).tolist() == [len(texts), differing]
    assert differing


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"texts": MARKER}, 422, "body.texts"),
        ({"texts": [MARKER, None]}, 422, "body.texts.1"),
        ({"texts": [[MARKER, "b"]]}, 422, "takes a string"),
        ({"texts": [MARKER], "piont": "fast"}, 422, "piont"),
        ({"texts": [MARKER], "point": "slow"}, 422, "paper, fast, full"),
        ({"texts": [MARKER] * 501}, 422, "serve.max_texts"),
        ({"texts": [MARKER * 20_000]}, 413, "Too Large"),
        ({"texts": ["", "\0", "\ud800"]}, 200, "predictions"),
        ({"texts": []}, 200, '"predictions": []'),
    ],
)
def test_odd_requests_get_the_cause_and_no_text_is_repeated(address, logs, body, status, words):
    reply = post(address, **body)
    assert (reply.status_code, words in reply.text) == (status, True)
    assert MARKER not in reply.text + "".join(log.read_text() for log in logs.iterdir())


@pytest.mark.parametrize(
    ("body", "media_type", "status"),
    [
        (b'{"texts": []}', "Application/JSON; charset=utf-8", 200),
        (b'{"texts": []}', "application/vnd.api+json", 200),
        (b'{"texts": []}', "text/plain", 422),
        (b'{"texts": []}', None, 422),
        *(
            pytest.param(body, "application/json", 422, id=str(body[:12]))
            for body in (b"", b"null", b"[1]", b'{"texts": ["a', b'"\xff"', b"[" * 50_000)
        ),
    ],
)
def test_only_json_is_read(address, body, media_type, status):
    reply = requests.post(f"{address}/predict", body, headers=KEY | {"Content-Type": media_type})
    assert (reply.status_code, "detail" in reply.json()) == (status, status != 200)


def test_a_body_with_no_stated_length_is_limited_too(address):
    pieces, headers = (b" " * 10_000 for _ in range(20)), KEY | {"Content-Type": "application/json"}
    assert requests.post(f"{address}/predict", pieces, headers=headers).status_code == 413


def test_only_health_and_the_pages_need_no_key(address):
    statuses = {
        path: requests.get(address + path, headers={"Authorization": "Bearer wrong"}).status_code
        for path in ("/", "/health", "/docs", "/model", "/metrics")
    }
    assert list(statuses.values()) == [200, 200, 200, 401, 401]
    assert requests.post(f"{address}/predict", json={"texts": []}).status_code == 401
    assert "/predict" in requests.get(f"{address}/openapi.json").json()["paths"]


@pytest.mark.parametrize("ending", ["%0A", "/", "?a=b"])
def test_no_other_spelling_of_a_path_passes_without_the_key(address, ending):
    replies = [requests.get(address + path + ending) for path in ("/model", "/metrics")]
    replies.append(requests.post(f"{address}/predict{ending}", json={"texts": ["a"]}))
    assert {reply.status_code for reply in replies} <= {401, 404}


@pytest.fixture
def connect():
    """Opens a bare connection to an address, and sends it some bytes."""

    def opened(address, data=b""):
        place = ("127.0.0.1", int(address.rpartition(":")[2]))
        client = stack.enter_context(socket.create_connection(place, timeout=20))
        client.sendall(data)
        return client

    with ExitStack() as stack:
        yield opened


def upload(texts, size=0):
    """The bytes of a request to /predict, with its body padded to `size`."""
    body = json.dumps({"texts": texts, "point": "full"}).ljust(size)
    head = "POST /predict HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def status_of(client):
    reply = HTTPResponse(client)
    reply.begin()
    assert json.loads(reply.read())
    return reply.status


@pytest.fixture(scope="module")
def patient(finished_run, tmp_path_factory):
    """A server whose time limit is out of the way, and that may open few files."""
    folder = tmp_path_factory.mktemp("patient")
    limits = ["timeout_seconds=600", "max_texts=30000", "max_queue=100000"]
    options = ["--set=threads=1", *(f"--set=serve.{limit}" for limit in limits)]
    with sacin_server(finished_run / "model", folder, *options, open_files=512) as (address, _):
        yield address
    assert len(next(folder.iterdir()).read_text().splitlines()) == 1  # nothing but its address


@pytest.mark.slow
def test_a_client_runs_out_of_time_unless_it_waits_for_the_model(finished_run, tmp_path, connect):
    options = ["--set=serve.timeout_seconds=0.5", "--set=serve.max_texts=5000", "--set=threads=1"]
    with sacin_server(finished_run / "model", tmp_path, *options) as (address, _):
        request = upload(["a"])
        waiting = connect(address, upload(["spy " * 60] * 5000))
        silent, served = connect(address), connect(address, request)
        stalled = [connect(address, request[:end]) for end in (5, 40, -1)]
        with pytest.raises(ConnectionError):  # a trickle earns no more time
            trickling = connect(address)
            for byte in request:
                trickling.sendall(bytes([byte]))
                time.sleep(0.1)
        assert [status_of(client) for client in (*stalled, served)] == [408, 408, 408, 200]
        assert (silent.recv(1), served.recv(1)) == (b"", b"")
        waiting.settimeout(120)
        assert status_of(waiting) == 200


def test_idle_connections_past_the_limit_on_files_make_way(patient, connect):
    idle = [connect(patient) for _ in range(600)]
    assert requests.get(f"{patient}/health", timeout=20).status_code == 200
    assert idle[0].recv(1) == b""
    idle[-1].sendall(upload(["a"]))
    assert status_of(idle[-1]) == 200


def test_stalled_uploads_share_a_limit_and_the_quietest_go_first(patient, connect):
    request = upload(["a"], size=8_000_000)
    stalled = [connect(patient, request[:-1]) for _ in range(12)]  # eight fit in 64 MiB
    assert [status_of(client) for client in stalled[:2]] == [503, 503]
    stalled[-1].sendall(request[-1:])
    assert status_of(stalled[-1]) == 200


def test_headers_without_end_count_as_an_upload(patient, connect):
    client = connect(patient, b"GET /health HTTP/1.1\r\n")
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            client.sendall(b"Padding: %s\r\n" % (b"a" * 100_000))


def test_pipelined_requests_are_answered_in_order(patient, connect):
    last = b"GET /health HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
    replies = connect(patient, upload(["a"]) + upload([None]) + last).makefile("rb").read()
    assert [reply[:3] for reply in replies.split(b"HTTP/1.1 ")[1:]] == [b"200", b"422", b"200"]


def test_the_model_stops_when_its_client_leaves(patient, connect):
    before = scraped(patient).get(("sacin_requests_total", "499"), 0)
    client = connect(patient, upload(["spy " * 60] * 30_000))
    while not scraped(patient)["sacin_queued_texts",]:
        time.sleep(0.01)
    client.close()
    while scraped(patient)["sacin_queued_texts",]:
        time.sleep(0.01)
    metrics = scraped(patient)
    assert sum(n for key, n in metrics.items() if key[0] == "sacin_predictions_total") < 30_000
    assert metrics.get(("sacin_requests_total", "499"), 0) > before


def test_it_sheds_load_and_finishes_what_it_took_on_sigterm(finished_run, tmp_path):
    limits = ["--set=serve.max_queue=1000", "--set=serve.max_texts=20000", "--set=threads=1"]
    with sacin_server(finished_run / "model", tmp_path, *limits) as (address, process):
        with ThreadPoolExecutor(1) as client:
            bulk = client.submit(post, address, texts=["spy " * 60] * 8000)
            while not scraped(address)["sacin_queued_texts",] and not bulk.done():
                time.sleep(0.01)
            refused = post(address, texts=TEXTS)
            process.send_signal(signal.SIGTERM)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert len(json.loads(bulk.result().text)["predictions"]) == 8000
        assert process.wait(30) == 0


class Held:
    """A model that starts on its first batch, and then waits to be let go."""

    def __init__(self, max_queue=10_000):
        self.batches, self._started, self.go = [], threading.Event(), threading.Event()
        self.pool = Pool(self._predict, 1, max_queue)
        self.pool.submit(["first"], FAST)
        self._started.wait()

    def _predict(self, texts, kind):
        self._started.set()
        self.go.wait()
        self.batches.append(texts)
        if "bad" in texts:
            raise ValueError
        return [text.upper() for text in texts]


def test_single_texts_share_a_batch_and_pass_bulk_requests():
    held = Held()
    bulks = [held.pool.submit([letter * 500] * 100, FAST) for letter in "xyz"]
    singles = [held.pool.submit([letter], FAST) for letter in "abc"]
    held.go.set()
    assert [bulk.result(30) for bulk in bulks] == [[letter * 500] * 100 for letter in "XYZ"]
    assert [single.result(30) for single in singles] == [["A"], ["B"], ["C"]]
    assert ["a", "b", "c"] in held.batches[:3]


def test_an_abandoned_request_is_never_run_and_frees_its_places():
    held = Held()
    left = [held.pool.submit(texts, FAST, lambda: True) for texts in (["a"], ["x" * 500] * 50)]
    stayed = held.pool.submit(["b"], FAST)
    held.go.set()
    assert [type(request.exception(30)) for request in left] == [AbandonedError] * 2
    assert (stayed.result(30), held.batches, held.pool.queued) == (["B"], [["first"], ["b"]], 0)


def test_a_bad_text_fails_only_its_own_request():
    held = Held()
    good, bad, bulk = (
        held.pool.submit(t, FAST) for t in (["a"], ["bad"], ["bad", *["x" * 500] * 50])
    )
    held.go.set()
    assert good.result(30) == ["A"]
    assert [type(request.exception(30)) for request in (bad, bulk)] == [ValueError] * 2
    assert (held.pool.submit(["b"], FAST).result(30), held.pool.queued) == (["B"], 0)


def test_bulk_requests_cannot_fill_the_queue_and_it_recovers():
    held = Held(max_queue=100)
    bulk = held.pool.submit(["x"] * 89, FAST)
    with pytest.raises(QueueFullError):
        held.pool.submit(["x"] * 2, FAST)
    singles = [held.pool.submit(["a"], FAST) for _ in range(10)]
    with pytest.raises(QueueFullError):
        held.pool.submit(["a"], FAST)
    held.go.set()
    assert all(request.result(30) for request in (bulk, *singles))
    assert held.pool.submit(["x"] * 89, FAST).result(30) == ["X"] * 89

import json

import botocore.client
import pytest
from toys import make_rows, write_csv

import sacin
from sacin import storage
from sacin.errors import SacinError, one_line
from sacin.nn.pretrained import load_encoder


def test_a_copy_follows_the_object_and_ignores_its_neighbours(s3, tmp_path):
    file = tmp_path / "file"
    for content in ("first", "second"):
        file.write_text(content)
        for name in ("a/one.txt", "a/deep/two.txt", "ab/other.txt", "a/one.txt.bak"):
            storage.upload(file, f"{s3}/{name}")
        assert storage.local_copy(f"{s3}/a/one.txt").read_text() == content
        assert (storage.local_copy(f"{s3}/a/") / "deep/two.txt").read_text() == content
    assert list(storage.listing(f"{s3}/a")) == ["deep/two.txt", "one.txt", "one.txt.bak"]


def test_a_listing_asks_for_no_neighbour(s3, tmp_path, monkeypatch):
    for name in ("near/file", "near-by", "nearer/one", "nearer/two"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    storage.upload(tmp_path, s3)
    call, sent = botocore.client.BaseClient._make_api_call, []

    def watched(*arguments):
        answer = call(*arguments)
        sent.extend(item["Key"] for item in answer.get("Contents", []))
        return answer

    monkeypatch.setattr(botocore.client.BaseClient, "_make_api_call", watched)
    assert list(storage.listing(f"{s3}/near")) == ["file"]
    assert not [key for key in sent if "nearer" in key]


def test_listings_go_past_the_first_page(s3, tmp_path):
    for number in range(1010):
        (tmp_path / str(number)).touch()
    (tmp_path / ".secret").touch()
    storage.upload(tmp_path, f"{s3}/many")
    assert len(storage.listing(f"{s3}/many")) == 1010


def test_data_models_and_backbones_by_address(
    s3, tmp_path, cli, finished_run, classifier, backbone
):
    rows = make_rows(100)
    storage.upload(write_csv(tmp_path / "a.csv", rows), f"{s3}/my data.csv")
    storage.upload(finished_run / "model", f"{s3}/model")
    storage.upload(backbone, f"{s3}/backbone")
    assert json.loads(cli("inspect", f"{s3}/my data.csv", "--json")[1])["rows"] == 100
    expected = classifier.predict([text for text, _ in rows])
    assert sacin.load(f"{s3}/model").predict([text for text, _ in rows]) == expected
    output = cli("predict", f"{s3}/model", f"{s3}/my data.csv")[1]
    assert list(map(json.loads, output.splitlines())) == [
        pytest.approx(p.row(), abs=1e-5) for p in expected
    ]
    assert load_encoder(f"{s3}/backbone").config.num_hidden_layers == 6


def test_a_mirror_in_s3(s3, tmp_path, cli):
    rows = [(n % 2, f"text {n}") for n in range(100)]
    file = write_csv(tmp_path / "a.csv", rows, ("label", "review"))
    storage.upload(file, f"{s3}/mirror/weibo/weibo_senti_100k.csv")
    output = cli("inspect", "weibo", "--json", "--set", f"data.mirror={s3}/mirror")[1]
    assert json.loads(output)["labels"] == {"negative": 50, "positive": 50}


def test_failures_name_the_cause(s3, monkeypatch):
    with pytest.raises(SacinError, match="there is nothing at"):
        sacin.load(f"{s3}/absent")
    with pytest.raises(SacinError, match="NoSuchBucket"):
        sacin.load("s3://absent/model")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(SacinError, match="SignatureDoesNotMatch"):
        sacin.load(f"{s3}/model")


def test_messages_hide_a_password_in_an_address():
    error = SacinError("request to http://me:p@ss@127.0.0.1:5000/api failed")
    assert one_line(error).endswith("request to http://***@127.0.0.1:5000/api failed")

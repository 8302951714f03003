"""What `sacin run` does to its folder. Stand-ins for the stages write the name of the data."""

import os
import shutil
import stat
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from sacin.errors import SacinError
from sacin.files import staged, write_json
from sacin.stages.graph import LAYOUT, STAGES

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def start(cli, monkeypatch, out):
    """Runs `sacin run`, and gives its status and errors. `during` is called in `evaluate`."""
    runs = []

    def stage(module):
        def run(**paths):
            name, (data, during) = module.rpartition(".")[2], runs[-1]
            for key in STAGES[name].outputs:
                path = paths[key]
                if "." not in LAYOUT[key]:
                    path.mkdir()
                    path /= "summary.json"
                write_json(path, {"labels": [], "data": data})
            if name == "evaluate" and during:
                during()

        return SimpleNamespace(run=run)

    def start(data, during=None):
        runs.append((str(data), during))
        try:
            status, _, errors = cli("run", data, "--out", out)
        finally:
            runs.pop()
        return status, errors

    monkeypatch.setattr("sacin.stages.graph.import_module", stage)
    monkeypatch.setattr("sacin.cli._print_answer", lambda _: None)
    return start


def files(folder):
    return {path: path.read_text() for path in folder.rglob("*") if path.is_file()}


def runs_in(out):
    """The runs from which the folder's visible outputs come."""
    texts = [
        text
        for path, text in files(out).items()
        if path.relative_to(out).parts[0] in LAYOUT.values()
    ]
    return {name for name in ("first", "second", "third") if any(name in text for text in texts)}


def fail():
    raise SacinError("stopped")


def test_a_rerun_replaces_an_untouched_run_and_leaves_other_names_alone(start, out):
    start("first")
    (out / "notes.txt").write_text("mine")
    (out / "review.csv").unlink()
    assert start("second")[0] == 0
    assert (runs_in(out), (out / "notes.txt").read_text()) == ({"second"}, "mine")
    assert not [text for text in files(out).values() if "first" in text]
    assert [path for path in out.glob(".*") if path.is_dir()] == []


@pytest.mark.parametrize(
    "name", ["splits/mine.csv", "model/.notes", "plots/summary.json", "review.csv", "mlflow.json"]
)
def test_a_rerun_refuses_to_replace_what_the_user_added_or_edited(start, out, name):
    start("first")
    (out / name).write_text("mine")
    before = files(out)
    status, errors = start("second")
    assert (status, str(out / name) in errors, files(out)) == (1, True, before)


def test_a_rerun_refuses_to_replace_its_own_input(start, out):
    start("first")
    status, errors = start(out / "review.csv")
    assert (status, "its own input" in errors, runs_in(out)) == (1, True, {"first"})


def test_an_edit_made_during_a_rerun_is_kept(start, out):
    start("first")
    status, errors = start("second", lambda: (out / "review.csv").write_text("mine"))
    assert (status, runs_in(out)) == (0, {"second"})
    (kept,) = out.glob("replaced-*")
    assert ((kept / "review.csv").read_text(), str(kept) in errors) == ("mine", True)


def test_a_failed_first_run_leaves_the_guard_on(start, out):
    assert start("first", fail)[0] == 1
    (out / "model").mkdir(exist_ok=True)
    (out / "model/weights").write_text("mine")
    assert start("second")[0] == 1
    assert (out / "model/weights").read_text() == "mine"


def test_a_run_of_the_first_release_is_set_aside_whole(start, out):
    start("first")
    (out / ".sacin-run").write_text("")  # that release's marker
    (out / "plots/mine.svg").write_text("mine")
    before = {p.relative_to(out): text for p, text in files(out).items() if p.name[0] != "."}
    assert (start("second")[0], start("third")[0], runs_in(out)) == (0, 0, {"third"})
    (kept,) = out.glob("replaced-*")
    assert {path.relative_to(kept): text for path, text in files(kept).items()} == before


def test_a_second_run_into_one_folder_is_refused(start, out):
    second = []
    assert start("first", lambda: second.extend(start("second")))[0] == 0
    assert (second[0], "another run" in second[1], runs_in(out)) == (1, True, {"first"})


@pytest.mark.slow
def test_a_kill_at_any_rename_mixes_no_runs_and_the_next_run_recovers(start, out, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(move, last, renames):
        def moved(source, target):
            if out in (source.parent, Path(target).parent) and next(renames) >= last:
                raise Killed
            return move(source, target)

        return moved

    for last in count():
        shutil.rmtree(out, ignore_errors=True)
        start("first")
        renames = count()
        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", dying(Path.rename, last, renames))
            patch.setattr(Path, "replace", dying(Path.replace, last, renames))
            try:
                start("second")
                break
            except Killed:
                assert len(runs_in(out)) <= 1
        start("third", fail)
        assert runs_in(out) in ({"first"}, {"second"})
        assert (out / "model").exists() and (out / "report.html").exists()
        assert (start("third")[0], runs_in(out)) == (0, {"third"})
    assert last > 20


@posix
def test_a_rerun_keeps_narrowed_permissions(start, out):
    start("first")
    modes = {"review.csv": 0o600, "splits": 0o700, "splits/summary.json": 0o640}
    for name, mode in modes.items():
        (out / name).chmod(mode)
    assert start("second")[0] == 0
    assert {name: stat.S_IMODE((out / name).stat().st_mode) for name in modes} == modes


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_staged_file_is_private_until_it_gets_the_old_permissions(tmp_path, mode):
    target = tmp_path / "answers.csv"
    target.write_text("old")
    target.chmod(mode)
    os.utime(target, (0, 0))
    with staged(target) as partial:
        partial.write_text("new")
        assert partial.parent != tmp_path and partial.parent.stat().st_mode & 0o077 == 0
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", mode)
    assert target.stat().st_mtime > 0


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    with staged(tmp_path / "a") as first:
        first.write_text("first")
        with staged(tmp_path / "a") as second:
            second.write_text("second")
    assert files(tmp_path) == {tmp_path / "a": "first"}

"""The manual against the code and the result files."""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir
from dataclasses import asdict
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import report
import yaml
from servers import program, sacin_server
from test_accelerate import make_classifier
from toys import ROOT, make_checkpoint

from pipelines import cli as pipelines_cli
from sacin import cli as sacin_cli
from sacin.config import Section, Settings
from sacin.methods import design_of

PAGES = {path: path.read_text("utf-8") for path in report.PAGES}
REFERENCE = PAGES[ROOT / "docs/settings.md"]
PROGRAMS = {"sacin": sacin_cli, "python -m pipelines": pipelines_cli}
each_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)


def settings_in(section, prefix=""):
    """Each dotted key, with its default and its type."""
    values = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        if isinstance(inner := getattr(section, name), Section):
            yield from settings_in(inner, f"{name}.")
        else:
            yield prefix + name, (values[name], field.annotation)


def choices_of(kind):
    if get_origin(kind) is Literal:
        return set(get_args(kind))
    return {c for part in get_args(kind) if get_origin(kind) is not list for c in choices_of(part)}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(text):
    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    return [line.partition("  #")[0].strip() for line in lines]


SETTINGS = dict(settings_in(Settings()))


def test_the_reference_has_every_setting_with_its_default_and_choices():
    part = REFERENCE.partition("\n## Settings\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `([\w.]+)` \| `(.+?)`( \*)? \| (.+) \|$", part, re.MULTILINE)
    assert sorted(key for key, *_ in rows) == sorted(SETTINGS)
    chosen = asdict(design_of(Settings()))
    for key, shown, by_method, meaning in rows:
        default, kind = SETTINGS[key]
        if by_method and default is None:
            default = chosen[key.partition(".")[2]]
        assert yaml.safe_load(shown) == default, key
        assert choices_of(kind) <= {shown, *re.findall(r"`(\w+)`", meaning)}, key


def test_the_reference_has_every_command_with_its_options():
    wanted = {}
    for name, module in PROGRAMS.items():
        actions = module.make_parser()._actions
        (parsers,) = (a.choices for a in actions if isinstance(a, argparse._SubParsersAction))
        for command, parser in parsers.items():
            options = {a.option_strings[-1] for a in parser._actions if a.option_strings}
            wanted[f"{name} {command}"] = options - {"--help", "--params", "--set"}
    rows = re.findall(rf"^\| `((?:{'|'.join(PROGRAMS)}) \w+).*?` \|(.*?)\|", REFERENCE, re.M)
    assert {command: set(re.findall(r"--[\w-]+", cell)) for command, cell in rows} == wanted


def test_the_reference_has_every_variable_and_target():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert set(re.findall(r"SACIN_\w+", source)) == set(re.findall(r"SACIN_\w+", REFERENCE))
    targets = re.search(r"^\.PHONY: (.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)[1]
    assert set(re.findall(r"`make ([\w-]+)`", REFERENCE)) == set(targets.split()) - {"dvc-ready"}


@each_page
def test_a_page_names_only_settings_that_exist(path):
    sections = "|".join({key.partition(".")[0] for key in SETTINGS if "." in key})
    named = set(re.findall(rf"[` ']((?:{sections})\.\w+)[`=:]", PAGES[path]))
    assert {name for name in named if not name.endswith((".json", ".py"))} <= set(SETTINGS)


@each_page
def test_a_pages_links_lead_somewhere(path):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", PAGES[path]):
        name, _, anchor = link.partition("#")
        target = (path.parent / name).resolve() if name else path
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"^#+ (.+)", PAGES[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_tables_are_those_of_the_result_files():
    tables = report.blocks()
    assert set(re.findall(r"<!-- results: (\w+)", "".join(PAGES.values()))) == set(tables)
    for path, text in PAGES.items():
        assert report.filled(text, tables) == text, f"{path.name}: run benchmarks/report.py"


@each_page
def test_a_pages_commands_parse_and_their_settings_hold(path):
    for line in commands(PAGES[path]):
        for name, module in PROGRAMS.items():
            if match := re.search(rf"(?:^|\| ){name} (.*)", line):
                options = module.make_parser().parse_args(shlex.split(match[1]))
                options.params = None
                sacin_cli.settings_for(options)


@pytest.mark.slow
def test_the_quick_commands_run_in_the_manuals_order(finished_run, cli, tmp_path):
    """As written, but that toys stand in for all that is downloaded, and for `make run`."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(finished_run / "model", tmp_path / "out/movie_reviews/model")
    toy = [f"model.backbone={make_checkpoint(tmp_path / 'toy', layers=2)}", "device=cpu"]
    toy += ["data.max_train_rows=200", "train.epochs=1", "train.tiny_epochs=1"]
    toy += ["train.student_epochs=1"]
    checkpoint, scripts = make_classifier(tmp_path / "tuned", layers=2), Path(sys.executable).parent
    lines = dict.fromkeys(line for text in PAGES.values() for line in commands(text))
    quick = [line for line in lines if re.match(r"(echo .*\| )?sacin |curl ", line)]
    assert len(quick) >= 12
    with chdir(tmp_path), ExitStack() as servers:
        address = None
        for line in quick:
            words = shlex.split(line)
            if words[1] == "accelerate":
                words[2:4] = checkpoint, "examples/january.csv"
            if words[1] == "serve":
                server = sacin_server(words[2], tmp_path, *words[3:])
                address, _ = servers.enter_context(server)
            elif words[0] == "curl":
                asking = [program("curl"), words[1].replace("http://127.0.0.1:8000", address)]
                assert b'"label"' in subprocess.check_output([*asking, *words[2:]])
            elif words[0] == "echo":
                piped = line.replace("| sacin", f"| {shlex.quote(str(scripts / 'sacin'))}")
                assert b'"label"' in subprocess.check_output(piped, shell=True)
            else:
                small = {"run": toy, "accelerate": toy[1:]}.get(words[1], [])
                status, _, errors = cli(*words[1:], *(f"--set={setting}" for setting in small))
                assert status == 0, f"{line}\n{errors}"
        for text in PAGES.values():
            for example in blocks(text, "python"):
                exec(example, {})

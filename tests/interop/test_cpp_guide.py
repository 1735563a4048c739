"""The C++ guide's files build and run in a workspace of their own, and so do the examples."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from commands import run_command

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/cpp.md").read_text()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("beside") / "mine"
    folder.mkdir()
    folder.with_name("lockstep").symlink_to(ROOT)
    files = dict(re.findall(r"^`(\S+)`:\n\n```\w+\n(.*?)```", GUIDE, re.DOTALL | re.MULTILINE))
    assert len(files) == 5
    files[".bazelrc"] += f"startup --output_base={folder.with_name('output')} --max_idle_secs=60\n"
    for name, text in files.items():
        (folder / name).write_text(text)
    yield folder
    subprocess.run([ROOT / "dev", "exec", "bazel", "clean", "--expunge"], cwd=folder, check=False)


def example(workspace, name, *words):
    target = f"@lockstep//examples/cpp:{name}"
    command = [ROOT / "dev", "exec", "bazel", "run", target, "--", *words]
    return run_command(*command, cwd=workspace).stdout


def test_the_guide(workspace):
    (commands,) = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)
    printed = run_command("bash", "-ec", commands, cwd=workspace).stdout
    assert "after l: o\n" in printed
    assert float(re.search(r"last loss: (.*)", printed)[1]) < 3
    assert len(json.loads((workspace / "runs/bigrams/status.json").read_text())["workers"]) == 2


def test_the_eager_example_learns(workspace):
    assert float(re.search(r"accuracy (.*)", example(workspace, "eager"))[1]) > 0.95


def test_the_launched_example_learns(workspace):
    job = [ROOT / "examples/cpp/job.yaml", f"output={workspace / 'runs/cpp'}", "train.steps=40"]
    losses = re.search(r"loss from (\S+) to (\S+)", example(workspace, "launch", *job))
    assert float(losses[1]) > 5 > 3.5 > float(losses[2])

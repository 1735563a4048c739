"""What scripts may rely on in ./dev and ./trainctl."""

import os
from pathlib import Path

import pytest

from commands import run_command
from manual import ROOT


def test_build_prints_the_commands_folder_last():
    folder = Path(run_command(ROOT / "dev", "build").stdout.splitlines()[-1])
    assert all(os.access(folder / name, os.X_OK) for name in ("trainctl", "traind"))


def test_a_library_makes_no_shared_object():
    # `./dev test sanitize` builds every library, and could not link the Python module's.
    query = ("cquery", "--output=files", "kind(cc_library, //python/... + //kernels/base/...)")
    files = run_command(ROOT / "dev", "bazel", *query).stdout.split()
    assert "libvariable.a" in {Path(file).name for file in files}
    assert not [file for file in files if file.endswith(".so")]


def test_exec_runs_in_the_callers_folder_with_the_tools(tmp_path):
    tools = ["trainctl", "traind", "bazel"] + ["mpirun"] * bool(os.environ["LOCKSTEP_MPI_HOME"])
    script = f"pwd; type {' '.join(tools)} >/dev/null && exit 7"
    bare = {**os.environ, "PATH": os.defpath}
    printed = run_command(
        ROOT / "dev", "exec", "bash", "-c", script, cwd=tmp_path, env=bare, code=7
    )
    assert printed.stdout == f"{tmp_path}\n"


def test_trainctl_runs_in_the_callers_folder_and_adds_nothing_to_stdout(tmp_path):
    run_command(ROOT / "trainctl", "init", "tabular", cwd=tmp_path)
    printed = run_command(ROOT / "trainctl", "init", "tabular", "--out=-").stdout
    assert printed == (tmp_path / "job.yaml").read_text()


@pytest.mark.parametrize(
    ("report", "status", "line"),
    [
        ('<testsuite tests="5" failures="0" skipped="2">', 0, "3 passed, 0 failed, 2 skipped"),
        ('<testsuite tests="5" failures="1" errors="1">', 1, "3 passed, 2 failed, 0 skipped"),
        ("", 3, "0 passed, 1 failed, 0 skipped"),
    ],
)
def test_a_test_run_ends_with_its_counts(tmp_path, report, status, line):
    (tmp_path / "report.xml").write_text(report + "\n")
    script = f'ROOT=$0; source "$ROOT/tools/test.sh"; summarize {status} -v junit=report.xml'
    printed = run_command("bash", "-c", script, ROOT, cwd=tmp_path, code=min(status, 1))
    assert printed.stdout == line + "\n"


def test_completing_installs_and_builds_nothing(tmp_path):
    env = {**os.environ, "LOCKSTEP_CACHE": str(tmp_path / "cache"), "PATH": os.defpath}
    assert "\nlaunch\t" in run_command(ROOT / "trainctl", "--complete", "la", env=env).stdout
    assert not (tmp_path / "cache").exists()

"""Runs clang-tidy on the given files, with Bazel's flags. Run it as `./dev lint`.

Files are checked through the units that Bazel compiles, so a unity target is parsed once. A unit
that passed is not checked again until its files, its flags, the checks or clang-tidy change.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

INCLUDE = re.compile(rb'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
DIAGNOSTIC_START = re.compile(r"^(?=\S+:\d+:\d+: (?:fatal error|error|warning):)", re.MULTILINE)
TARGET = "x86_64-conda-linux-gnu"


@dataclass(frozen=True)
class Unit:
    """One run of clang-tidy. Paths are as Bazel writes them, and so the same in every clone."""

    source: str
    flags: tuple[str, ...]


def bazel(*arguments: str) -> str:
    """Bazel's output. A broken package is reported, and does not stop the others' checks."""
    quiet = ["--keep_going", "--noshow_progress", "--ui_event_filters=-info"]
    command = ["bazel", arguments[0], *quiet, *arguments[1:]]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout


@cache
def bazel_folders() -> dict[str, str]:
    return dict(line.split(": ", 1) for line in bazel("info").splitlines())


def locate(path: str) -> str:
    """Where a path from a compile command lies, seen from the checkout's root."""
    if path.startswith("bazel-out/"):
        return f"{bazel_folders()['execution_root']}/{path}"
    if path.startswith("external/"):
        return f"{bazel_folders()['output_base']}/{path}"
    return path


def parse_command(arguments: list[str]) -> Unit:
    """Keeps what parsing needs. Headers that are not ours become system headers, unchecked."""
    flags: list[str] = []
    for argument, value in zip(arguments, [*arguments[1:], ""], strict=True):
        if argument in ("-iquote", "-isystem"):
            flags += ["-iquote" if value == "." else "-isystem", value]
        elif argument.startswith("-I"):
            flags += ["-isystem", argument.removeprefix("-I")]
        elif argument.startswith(("-D", "-U", "-std=", "-m", "-fopenmp")):
            flags.append(argument)
    return Unit(arguments[arguments.index("-c") + 1], tuple(flags))


def compiled_units() -> list[Unit]:
    genrules = bazel("query", "kind(genrule,//...)").split()
    bazel("build", "--skip_incompatible_explicit_targets", *genrules)
    graph = bazel(
        "aquery", "--output=jsonproto", "--noinclude_artifacts", "mnemonic(CppCompile,//...)"
    )
    units = {parse_command(action["arguments"]) for action in json.loads(graph)["actions"]}
    ours = [
        u for u in units if not u.source.endswith(".pb.cc") and os.path.isfile(locate(u.source))
    ]
    return sorted(ours, key=lambda unit: (unit.source, unit.flags))


@cache
def contents(path: str) -> bytes:
    return Path(locate(path)).read_bytes()


@cache
def direct_includes(path: str) -> list[str]:
    generated = os.path.relpath(bazel_folders()["bazel-bin"], bazel_folders()["execution_root"])
    names = [name.decode() for name in INCLUDE.findall(contents(path))]
    candidates = names + [f"{generated}/{name}" for name in names]
    return [name for name in candidates if os.path.isfile(locate(name))]


@cache
def files_of(unit: Unit) -> frozenset[str]:
    """The unit's source, and every project or generated file that it includes."""
    found, pending = {unit.source}, [unit.source]
    while pending:
        new = set(direct_includes(pending.pop())) - found
        found |= new
        pending += new
    return frozenset(found)


def covering_units(files: list[str], units: list[Unit]) -> list[Unit]:
    """Units that read all the files. A file that the build leaves out takes a neighbour's flags."""

    def nearness(unit: Unit, file: str) -> int:
        return max(len(os.path.commonpath([file, other])) for other in files_of(unit))

    chosen: list[Unit] = []
    covered: set[str] = set()
    for file in sorted(files, key=lambda name: not name.endswith(".cc")):
        if file in covered:
            continue
        if readers := [unit for unit in units if file in files_of(unit)]:
            chosen.append(min(readers, key=lambda unit: len(files_of(unit))))
        else:
            chosen.append(Unit(file, max(units, key=lambda unit: nearness(unit, file)).flags))
        covered |= files_of(chosen[-1])
    return chosen


def last_change(unit: Unit) -> int:
    """When a commit last touched the unit's own sources, as opposed to its headers."""
    sources = [f for f in files_of(unit) if f.endswith(".cc") and not f.startswith("bazel-out/")]
    command = ["git", "log", "-1", "--format=%ct", "--", *(sources or [unit.source])]
    return int(subprocess.check_output(command) or time.time())


def display_name(unit: Unit) -> str:
    return re.sub(r"^bazel-out/[^/]+/bin/", "", unit.source)


class Checker:
    def __init__(self, toolchain: Path, passes: Path) -> None:
        self.passes = passes
        self.flags = [
            "-xc++",
            "-w",
            f"--target={TARGET}",
            f"--gcc-toolchain={toolchain}",
            f"--sysroot={toolchain / TARGET / 'sysroot'}",
            # Highway would otherwise parse each kernel once for every instruction set.
            "-DHWY_COMPILE_ONLY_STATIC",
        ]
        # The version's later lines name the host's CPU.
        version = subprocess.check_output(["clang-tidy", "--version"]).splitlines()[:2]
        self.settings = repr((version, self.flags, contents(".clang-tidy")))
        passes.mkdir(parents=True, exist_ok=True)

    def record(self, unit: Unit) -> Path:
        """The file that exists once exactly this input has passed."""
        digest = hashlib.sha256(repr((self.settings, unit)).encode())
        for file in sorted(files_of(unit)):
            digest.update(file.encode() + b"\0" + contents(file) + b"\0")
        return self.passes / digest.hexdigest()

    def check(self, unit: Unit) -> list[str]:
        """The unit's diagnostics."""
        command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", locate(unit.source), "--"]
        command += [*self.flags, *map(locate, unit.flags)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            self.record(unit).touch()
            return []
        diagnostics = [text for text in DIAGNOSTIC_START.split(result.stdout) if text]
        return diagnostics or [f"{display_name(unit)}: clang-tidy failed\n{result.stderr}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--toolchain", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--budget", type=float, help="seconds after which no more units start")
    parser.add_argument("files", nargs="+")
    options = parser.parse_args()
    files = [file for file in options.files if file.endswith((".cc", ".cuh", ".h"))]
    if not files:
        return 0

    checker = Checker(options.toolchain, options.cache)
    units = covering_units(files, compiled_units())
    pending = [unit for unit in units if not checker.record(unit).exists()]
    pending.sort(key=last_change, reverse=True)
    print(f"clang-tidy: {len(pending)} of {len(units)} units to check", flush=True)

    start = time.monotonic()
    left_out: list[str] = []

    def check_in_time(unit: Unit) -> list[str]:
        if options.budget is not None and time.monotonic() - start > options.budget:
            left_out.append(display_name(unit))
            return []
        return checker.check(unit)

    # A header's fault is found by every unit that includes it, and is shown once.
    shown: set[str] = set()
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        for diagnostics in pool.map(check_in_time, pending):
            for text in diagnostics:
                if text not in shown:
                    shown.add(text)
                    print(text, end="", flush=True)
    if left_out:
        print("clang-tidy: out of time, so these, changed longest ago, were not checked:")
        print(*(f"  {name}" for name in sorted(left_out)), sep="\n")
    return 1 if shown else 0


if __name__ == "__main__":
    sys.exit(main())

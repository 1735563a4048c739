"""Runs the trainctl command."""

import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

_FAILURE = "trainctl: "


class JobError(RuntimeError):
    """A job was refused, or has failed. `exit_code` is trainctl's."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def _find() -> str:
    package = Path(__file__).absolute().parent
    for folders in (str(package / "bin"), None):
        if found := shutil.which("trainctl", path=folders):
            return found
    raise FileNotFoundError(
        f"trainctl is neither in {package / 'bin'} nor on PATH. `./dev build` prints its folder"
    )


def _relay(lines: Iterable[str], kept: list[str], to: TextIO | None) -> None:
    for line in lines:
        kept.append(line)
        if line.startswith(_FAILURE):
            to = None  # It becomes the exception's message.
        try:
            if to is not None:
                print(line, end="", file=to, flush=True)
        except (OSError, ValueError):
            to = None  # The job goes on without a reader.


def _await_end(process: subprocess.Popen[str]) -> None:
    try:
        process.wait()
    except BaseException:
        # A terminal's Ctrl-C has reached it too, and a second SIGINT would abandon the checkpoint.
        process.terminate()
        try:
            process.wait()
        except KeyboardInterrupt:
            process.send_signal(signal.SIGINT)
            process.wait()
        raise


def run(*words: str, shown: bool = False) -> str:
    """Returns what it printed. An exception in this thread, such as Ctrl-C, stops it cleanly."""
    draws_bar = shown and sys.stdout is not None and sys.stdout is sys.__stdout__
    output: list[str] = []
    errors: list[str] = []
    with subprocess.Popen(
        [_find(), *words],
        stdin=subprocess.DEVNULL,
        stdout=None if draws_bar else subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        streams = [(process.stdout, output, sys.stdout), (process.stderr, errors, sys.stderr)]
        relays = [
            threading.Thread(target=_relay, args=(pipe, kept, to if shown else None), daemon=True)
            for pipe, kept, to in streams
            if pipe is not None
        ]
        for relay in relays:
            relay.start()
        try:
            _await_end(process)
        finally:
            for relay in relays:
                relay.join()
    if code := process.returncode:
        message = "".join(errors).split(_FAILURE, 1)[-1].strip()
        code = code if code > 0 else 128 - code
        raise JobError(message or f"trainctl exited with {code}", code)
    return "".join(output)

"""Trains a Python module as a job."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from lockstep import Tensor, _core, _tracing, _trainctl
from lockstep._trainctl import JobError
from lockstep.nn import Module, Parameter

type _Path = str | os.PathLike[str]


class Run:
    """A job's run directory, read afresh at each use. The job may still be training."""

    def __init__(self, folder: _Path) -> None:
        self.folder = Path(folder).absolute()

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def status(self) -> dict[str, Any]:
        """What `trainctl status --json` prints: `state`, `step`, `eval`, `workers` and more."""
        return dict(json.loads(_trainctl.run("status", str(self.folder), "--json")))

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl: one for each step, evaluation and change of workers."""
        # The last piece is empty, or still being written.
        lines = (self.folder / "metrics.jsonl").read_bytes().split(b"\n")[:-1]
        return [json.loads(line) for line in lines]

    @property
    def losses(self) -> list[float]:
        """The training loss of each step so far."""
        return [line["loss"] for line in self.metrics if line["event"] == "step"]

    @property
    def weights(self) -> dict[str, Tensor]:
        """The final parameters and buffers, for `load_state_dict`."""
        file, status = self.folder / "model.safetensors", self.status
        if status["state"] != "done":
            raise JobError(
                f"{self.folder} has no final weights: the job is {status['state']},"
                f" at step {status['step']} of {status['steps']}"
            )
        return _core.load_tensors(str(file))

    def wait(self) -> Self:
        """Returns once the job has ended, or raises JobError. Ctrl-C ends only the wait."""
        try:
            _trainctl.run("wait", str(self.folder))
        except JobError as error:
            raise JobError(self.status["error"] or str(error), error.exit_code) from None
        return self

    def stop(self) -> Self:
        """Has the job save a checkpoint and end, and waits for that. Launch it again to resume."""
        _trainctl.run("stop", str(self.folder))
        return self


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a job holds numbers, text, paths, lists and dicts, not {value!r}")


def _overrides(keys: Mapping[str, object]) -> list[str]:
    return [f"{key}={json.dumps(v, default=_plain, ensure_ascii=False)}" for key, v in keys.items()]


@contextlib.contextmanager
def _job_words(job: Mapping[str, Any] | _Path, name: str) -> Iterator[list[str]]:
    """The job as trainctl's operands."""
    if not isinstance(job, Mapping):
        yield [os.path.join(".", job)]  # Never a flag.
        return
    # As overrides of an empty file, a dict's paths are relative to the current directory.
    with tempfile.TemporaryDirectory(prefix="lockstep-") as scratch:
        file = Path(scratch, f"{name}.yaml")
        file.write_text("{}")
        try:
            yield [str(file), *_overrides(job)]
        except JobError as error:
            place = rf"^({re.escape(str(file))}[:\d]*|command line): "
            error.args = (re.sub(place, "", str(error), flags=re.MULTILINE),)
            raise


def _frozen(model: Module) -> list[str]:
    state = _tracing.state_of(model).items()
    return [name for name, t in state if isinstance(t, Parameter) and not t.requires_grad]


def _fields(described: list[dict[str, Any]]) -> list[_tracing.Field]:
    return [(field["name"], field["dtype"], field["shape"]) for field in described]


def _check_model(model: object, loss: object) -> None:
    if not isinstance(model, Module):
        is_torch = any(kind.__module__.startswith("torch.") for kind in type(model).__mro__)
        hint = ". Bring a PyTorch module over with lockstep.from_torch" if is_torch else ""
        raise TypeError(f"launch takes a lockstep.nn.Module, not {type(model).__name__}{hint}")
    if loss is not None and not callable(loss):
        raise TypeError(
            f"loss must be a function of the outputs and the targets, not {loss!r}."
            " A built-in loss is named by the job's train.loss"
        )


def launch(
    model: Module,
    job: Mapping[str, Any] | _Path,
    loss: _tracing.Loss | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    wait: bool = True,
    fresh: bool = False,
    allow_change: bool = False,
) -> Run:
    """Traces `model` and trains it from its present weights, which stay as they are.

    `job` is a job file or a dict of its keys, with no `model` section beyond `freeze`.
    `loss(outputs, targets)` takes the place of `train.loss`. `overrides` replaces dotted keys.
    Without `wait`, this returns once the job is training, and the job outlives this process.
    `fresh` and `allow_change` are trainctl's flags. Raises JobError if the job fails.
    """
    _check_model(model, loss)
    with _job_words(job, model._get_name().lower()) as operands:
        words = operands + _overrides(overrides or {})
        found = json.loads(_trainctl.run("samples", *words, *["--own-loss"] * (loss is not None)))
        inputs, targets = _fields(found["inputs"]), _fields(found["targets"])
        folder = _tracing.save_traced(model, loss, inputs, targets, f"{found['output']}.traced")
        words += _overrides({"model.type": "traced", "model.path": folder.replace("${", "$${")})
        if frozen := _frozen(model):
            words += _overrides({"model.freeze": found["freeze"] + frozen})
        flags = {"--detach": not wait, "--fresh": fresh, "--allow-change": allow_change}
        try:
            _trainctl.run("launch", *words, *filter(flags.get, flags), shown=True)
        except JobError as error:
            if "model.traced.path" in str(error):
                error.add_note(
                    "To resume, give the same model with the same first weights."
                    " To start again, pass fresh=True."
                )
            raise
    return Run(found["output"])

"""Gets a functional ATen graph out of a PyTorch module."""

import contextlib
import dataclasses
import functools
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch.export import Dim, ExportedProgram

from lockstep._torch.structure import Slot, fill, hollow
from lockstep._torch.table import OPS, name_of

# What the exported graph's names start with.
ROOT = "module"

_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[1])


class _Flattened(torch.nn.Module):
    """Takes and gives plain tensors, so that no class needs to be known to torch.export."""

    def __init__(self, module: torch.nn.Module, call: Any, found: Callable[[Any], None]) -> None:
        super().__init__()
        self.add_module(ROOT, module)
        self.call, self.found = call, found

    def forward(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        args, kwargs = fill(self.call, tensors)
        outputs: list[torch.Tensor] = []
        self.found(_outline(self.get_submodule(ROOT)(*args, **kwargs), outputs))
        return outputs


def _outline(value: Any, tensors: list[torch.Tensor]) -> Any:
    """Objects become dicts, and those that are no result, such as a cache, None."""
    if isinstance(value, torch.Tensor):
        return hollow(value, tensors, torch.Tensor)
    if isinstance(value, Mapping):
        return {key: _outline(item, tensors) for key, item in value.items()}
    if dataclasses.is_dataclass(value) or hasattr(value, "logits"):
        fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return _outline(fields, tensors)
    if isinstance(value, tuple | list):
        return tuple(_outline(item, tensors) for item in value)
    return value if isinstance(value, int | float | str | Slot) else None


@contextlib.contextmanager
def _setting(changes: Sequence[tuple[object, str, object]]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for owner, name, value in changes:
            undo.callback(setattr, owner, name, vars(owner).get(name, getattr(owner, name)))
            setattr(owner, name, value)
        yield


def _refuse_function(function: Any, /, *_: object, **__: object) -> NoReturn:
    raise NotImplementedError(
        f"{function.__name__} is a torch.autograd.Function, whose backward torch.export drops."
        " Write it with ordinary ops and detach()"
    )


def _detach_where_gradients_are_off(graph_module: torch.fx.GraphModule) -> None:
    """Decomposing forgets torch.no_grad(), but keeps detach()."""
    for node in graph_module.graph.nodes:
        if node.target is torch.ops.higher_order.wrap_with_set_grad_enabled and not node.args[0]:
            region: Any = graph_module.get_submodule(node.args[1].target)
            output = region.graph.output_node()
            with region.graph.inserting_before(output):
                for result in output.all_input_nodes:
                    if isinstance(result.meta.get("val"), torch.Tensor):
                        detached = region.graph.call_function(
                            torch.ops.aten.detach.default, (result,)
                        )
                        detached.meta.update(result.meta)
                        output.replace_input_with(result, detached)
            region.recompile()


@functools.cache
def _decompositions() -> dict[Any, Any]:
    """PyTorch's own definitions of the ops that we lack, in simpler ones."""
    everything = torch.export.default_decompositions().materialize()
    return {op: rule for op, rule in everything.items() if name_of(op) not in OPS}


def _describe(error: Exception) -> str:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<")
        and not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
    ]
    place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
    if type(error).__name__ in ("GuardOnDataDependentSymNode", "DataDependentOutputException"):
        return (
            f"{place}the module depends on a tensor's value, which a graph cannot follow."
            " Use torch.where in place of a branch"
        )
    return place + (str(error).strip().splitlines() or [type(error).__name__])[0]


def export(
    module: torch.nn.Module, call: Any, examples: list[torch.Tensor], modes: Mapping[str, bool]
) -> tuple[ExportedProgram, Any]:
    """The graph of `module(*args, **kwargs)`, and the outline of its result.

    `call` is the outline of (args, kwargs). `modes` says, by path, which modules are in training.
    """
    changes: list[tuple[object, str, object]] = [
        (torch.autograd.Function, "apply", classmethod(_refuse_function))
    ]
    for path, part in module.named_modules():
        changes.append((part, "training", modes.get(path, part.training)))
        if getattr(getattr(part, "config", None), "use_cache", False):
            changes.append((part.config, "use_cache", False))
    outlines: list[Any] = []
    batches = [{0: Dim.AUTO} if example.ndim else None for example in examples]
    try:
        with _setting(changes), torch.enable_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            flattened = _Flattened(module, call, outlines.append)
            program = torch.export.export(
                flattened, (examples,), dynamic_shapes=(batches,), strict=False
            )
            _detach_where_gradients_are_off(program.graph_module)
            return program.run_decompositions(dict(_decompositions())), outlines[-1]
    except Exception as error:
        raise RuntimeError(
            f"torch.export cannot follow {type(module).__name__}: {_describe(error)}"
        ) from error

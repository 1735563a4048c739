"""Records a module's passes as a model that workers can train without Python."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import lockstep
from lockstep import Tensor, _core
from lockstep.nn import Module, Parameter, _scopes

type Loss = Callable[[Any, Tensor], Tensor]
# The name of a field of the data, and the type and shape of one sample.
type Field = tuple[str, str, list[int]]


def state_of(model: Module) -> dict[str, Tensor]:
    """A tied tensor goes by the first of its names."""
    first: dict[int, tuple[str, Tensor]] = {}
    for name, tensor in model._named_state():
        first.setdefault(id(tensor), (name, tensor))
    return dict(first.values())


@contextlib.contextmanager
def _restoring(model: Module) -> Iterator[None]:
    """A traced tensor means nothing afterwards, so none may stay in the model."""
    tensors = [(t, t.detach(), t.requires_grad) for t in (*model.parameters(), *model.buffers())]
    tables = [
        (table, table.copy())
        for part in model.modules()
        for table in (vars(part), part._parameters, part._buffers, part._modules)
    ]
    try:
        yield
    finally:
        for table, before in tables:
            table.clear()
            table.update(before)  # type: ignore[arg-type]
        for tensor, data, requires_grad in tensors:
            tensor.data = data
            tensor.requires_grad = requires_grad


@contextlib.contextmanager
def _naming_batch(samples: int) -> Iterator[None]:
    """A pass is traced on batches of sizes that the user never chose."""
    try:
        yield
    except Exception as error:
        size = re.compile(rf"(?<=[\[(, ]){samples}(?=[,\])])")
        if len(error.args) == 1 and isinstance(error.args[0], str):
            error.args = (size.sub("batch", error.args[0]),)
        error.add_note(f"This was in a trace of the model, on a trial batch of {samples} samples.")
        raise


def _widened(field: Tensor) -> Tensor:
    return field.to(lockstep.int64) if field.dtype == lockstep.int32 else field


def _call(model: Module, inputs: Mapping[str, Tensor]) -> Any:
    if len(inputs) == 1:
        return model(*inputs.values())
    signature, named = model._signature, dict(inputs)
    first = next(iter(signature.parameters), None)
    # The tokens of a text, for one, have a name that the user did not choose.
    goes_first = "inputs" in inputs and "inputs" not in signature.parameters and first not in inputs
    args = [named.pop("inputs")] if goes_first else []
    try:
        signature.bind(*args, **named)
    except TypeError as error:
        raise TypeError(
            f"the data's inputs are {', '.join(inputs)}, and go to {model._get_name()}.forward"
            f" by those names: {error}"
        ) from None
    return model(*args, **named)


def _main_output(outputs: Any, any_will_do: bool) -> Tensor:
    main = outputs
    if isinstance(outputs, Mapping):
        main = outputs.get("logits", tuple(outputs.values()) if any_will_do else None)
    else:
        main = getattr(outputs, "logits", outputs)
    if isinstance(main, tuple | list):
        main = next((item for item in main if isinstance(item, Tensor)), None)
    if not isinstance(main, Tensor):
        keys = f" of {', '.join(map(str, outputs))}" if isinstance(outputs, Mapping) else ""
        raise TypeError(
            "forward must return a tensor, a tuple that starts with one, or something with logits,"
            f" not {type(outputs).__name__}{keys}"
        )
    return main


def _check_state(model: Module, before: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Returns the buffers as the pass has left them."""
    after = dict(model._named_state())
    for name, buffer in model.named_buffers():
        if name not in after and _core.is_traced(buffer):
            raise lockstep.TraceError(
                f"forward writes {name}, but a job keeps only buffers that are persistent"
            )
    for name, tensor in state_of(model).items():
        if name not in before or (isinstance(tensor, Parameter) and tensor is not before[name]):
            raise lockstep.TraceError(f"forward makes {name}. Make it in __init__")
    return {name: after[name] for name, t in before.items() if not isinstance(t, Parameter)}


def save_traced(
    model: Module, loss: Loss | None, inputs: list[Field], targets: list[Field], parent_folder: str
) -> str:
    """Returns the model's folder."""
    if loss is not None and len(targets) != 1:
        raise ValueError(f"a loss takes one tensor of targets, but the data has {len(targets)}")
    state = state_of(model)
    paths = {id(part): path for path, part in model.named_modules()}

    def run(
        training: bool, traced: dict[str, Tensor], fields: dict[str, Tensor], wanted: Tensor | None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        samples = next(iter(fields.values())).shape[0]
        with _restoring(model), _scopes.naming(paths), _naming_batch(samples):
            # Parts of a training model that were put in evaluation mode stay there.
            if not (training and model.training):
                model.train(training)
            for name, tensor in state.items():
                tensor.data = traced[name]
            outputs = _call(model, {name: _widened(field) for name, field in fields.items()})
            if loss is None or wanted is None:
                result = _main_output(outputs, any_will_do=loss is not None)
            elif not isinstance(result := loss(outputs, _widened(wanted)), Tensor):
                raise TypeError(f"the loss must return a tensor, not {type(result).__name__}")
            buffers = _check_state(model, state)
            return result.clone(), {name: buffer.clone() for name, buffer in buffers.items()}

    values = [(name, t.detach().to("cpu"), isinstance(t, Parameter)) for name, t in state.items()]
    with lockstep.enable_grad():
        return _core.save_traced(values, inputs, targets, run, loss is not None, parent_folder)

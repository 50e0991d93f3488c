"""Splits a transform into the operations that the kernels run, and the rest that runs as it is in Python."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pixmill.native import batch_kernel
from pixmill.train.operations.crops import RandomResizedCrop, Resize, ResizeKeepingRatio, ResizeShorter
from pixmill.train.operations.erasing import Normalised
from pixmill.train.operations.protocol import Chain, Chance, Choice, Operation, Shuffled
from pixmill.train.transforms import timm_rules, torchvision_rules
from pixmill.train.transforms.form import NOTHING, Form, NeedsTensor, NotNative, Rule, Translated
from pixmill.train.transforms.patch_detection import check_original
from pixmill.train.transforms.python_steps import PythonSteps

_RESIZES = RandomResizedCrop, Resize, ResizeKeepingRatio, ResizeShorter


@dataclass(frozen=True)
class Translation:
    """A transform, split into native operations and Python steps. Later changes to the transform do not affect it."""

    operation: Operation
    form: Form
    """Of the samples that `operation` leaves."""
    rest: PythonSteps
    """The first step that is not native, and all after it."""
    lines: tuple[str, ...]

    @property
    def is_native(self) -> bool:
        return not self.rest.steps

    def explain(self) -> str:
        """Return a line for each step, which says where it runs and, if that is in Python, why."""
        return "\n".join(self.lines)


def translate(transform: Any, channels: int, sample_type: str | None = "pil") -> Translation:
    """Translate a transform, or None, of samples that are "pil" images or uint8 "tensor"s.

    With a `sample_type` of None they are PIL images, unless the transform needs a tensor before it has made one.
    """
    steps = [] if transform is None else [*_flattened(transform)]
    form = Form(sample_type or _wanted_type(steps, channels), channels)
    operations: list[Operation] = []
    lines: list[str] = []
    for number, step in enumerate(steps):
        try:
            if not batch_kernel.load():
                raise NotNative("pixmill was installed without its C kernels")
            after = _append(step, operations, form)
        except NotNative as reason:
            lines.append(f"Python  {_name(step)}: {reason}")
            lines += [f"Python  {_name(later)}: it follows a step that runs in Python" for later in steps[number + 1 :]]
            return Translation(Chain(tuple(operations)), form, PythonSteps(form.type, tuple(steps[number:])), (*lines,))
        rounds = form.scale and _holds_resize(operations[-1])
        lines.append(f"native  {_name(step)}" + (": its floats are rounded to 8-bit levels" if rounds else ""))
        form = after
    return Translation(Chain(tuple(operations)), form, PythonSteps(form.type, ()), (*lines,))


def _wanted_type(steps: Sequence[Any], channels: int) -> str:
    """Return "tensor" if a step needs one before any step that may have made one."""
    form = Form("pil", channels)
    for step in steps:
        try:
            if _translated(step, form)[1].type != "pil":
                break
        except NeedsTensor:
            return "tensor"
        except NotNative:
            if not type(step).__module__.startswith("torchvision.") or _name(step).startswith(("Lambda", "To", "PIL")):
                break
    return "pil"


def _name(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def _holds_resize(value: object) -> bool:
    parts = value if isinstance(value, tuple) else getattr(value, "__dict__", {}).values()
    return isinstance(value, _RESIZES) or any(_holds_resize(part) for part in parts if not isinstance(part, int))


def _flattened(transform: Any) -> Iterator[Any]:
    """Yield the steps of nested sequences, so that those before an unknown one can be native."""
    try:
        if is_sequence := _rule(type(transform)) is _sequence:
            check_original(transform)
    except NotNative:
        is_sequence = False
    if not is_sequence:
        yield transform
        return
    for step in _children(transform):
        yield from _flattened(step)


def _children(container: Any) -> list[Any]:
    return [*(container if type(container).__name__ == "Sequential" else container.transforms)]


def _translated(transform: Any, form: Form) -> Translated:
    if (rule := _rule(type(transform))) is None:
        if base := next((base for base in type(transform).__mro__ if _rule(base)), None):
            raise NotNative(f"it is a subclass of {base.__name__}, and may act otherwise")
        raise NotNative("pixmill has no kernel for it")
    check_original(transform)
    try:
        return rule(transform, form)
    except (AttributeError, KeyError, TypeError, ValueError) as error:  # Another release of its library may differ.
        raise NotNative(f"its arguments are not as pixmill knows them ({type(error).__name__}: {error})") from error


def _append(transform: Any, operations: list[Operation], form: Form) -> Form:
    """Add a transform's operation to a list, and return the form that it leaves."""
    operation, after = _translated(transform, form)
    if form.is_erased and form.scale and after.scale and (form.scale, form.bias) != (after.scale, after.bias):
        scale = np.divide(after.scale, form.scale)
        operations[:] = [Normalised(Chain(tuple(operations)), tuple(scale), tuple(after.bias - scale * form.bias))]
    operations.append(operation)
    return after


def _sequence(container: Any, form: Form) -> Translated:
    """Translate a sequence inside a random container, whose steps must leave the form as it is."""
    operations = []
    for step in _children(container):
        operation, form = _option(step, form)
        operations.append(operation)
    return Chain(tuple(operations)), form


def _option(transform: Any, form: Form) -> Translated:
    """Translate a transform that only some samples get."""
    try:
        operation, after = _translated(transform, form)
    except NotNative as reason:
        raise type(reason)(f"it holds {_name(transform)}, and {reason}") from None
    if replace(after, is_erased=form.is_erased) != form:
        raise NotNative(f"it holds {_name(transform)}, which changes the type, the channels or the scale")
    return operation, after


def _options(container: Any, form: Form) -> tuple[tuple[Operation, ...], Form]:
    pairs = [_option(step, form) for step in _children(container)]
    is_erased = any(after.is_erased for _, after in pairs) or form.is_erased
    return tuple(operation for operation, _ in pairs), replace(form, is_erased=is_erased)


def _random_apply(container: Any, form: Form) -> Translated:
    operation, form = _sequence(container, form)
    return Chance(float(container.p), operation), form


def _random_choice(container: Any, form: Form) -> Translated:
    options, form = _options(container, form)
    weights = None if container.p is None else tuple(map(float, container.p))
    if not options or (weights is not None and (len(weights) != len(options) or min(weights) < 0 or not any(weights))):
        raise NotNative("its weights do not fit its transforms")
    return Choice(options, weights), form


def _random_order(container: Any, form: Form) -> Translated:
    options, form = _options(container, _options(container, form)[1])  # Any step may follow any other.
    return Shuffled(options), form


_CONTAINERS: dict[str, Rule] = {
    "Compose": _sequence,
    "RandomApply": _random_apply,
    "RandomChoice": _random_choice,
    "RandomOrder": _random_order,
}
_LIBRARIES: dict[str, dict[str, Rule]] = {
    "torchvision.transforms.v2.": {**torchvision_rules.V2_RULES, **_CONTAINERS},
    "torchvision.transforms.": {**torchvision_rules.V1_RULES, **_CONTAINERS},
    "timm.data.": timm_rules.RULES,
    "torch.nn.modules.": {"Sequential": _sequence, "Identity": lambda _, form: (NOTHING, form)},
}
"""The rules by class name, for the modules whose names begin with each key."""


def _rule(kind: type) -> Rule | None:
    """Return the rule for exactly this class."""
    rules = next((rules for package, rules in _LIBRARIES.items() if kind.__module__.startswith(package)), {})
    return rules.get(kind.__qualname__)

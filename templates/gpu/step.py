"""trainer.capture: the trainer's `update` runs a few times for each shape of batch, and is then replayed as a graph.

A replay runs no Python. Where that could change a result, one line says why, and the run goes on without graphs.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from operator import attrgetter, is_
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.utils._pytree import tree_leaves, tree_map_only

from gpu.graphs import CannotCapture, Graphs
from gpu.learning_rates import LearningRates
from gpu.operations import Operations
from gpu.reading import Reading
from gpu.watching import Watch
from training.errors import UserError
from training.experiment import Experiment

WARM_UPS = 3  # the first sets things up, the second is read, and the third must repeat it
FIRST_AUDIT = 100  # this step of a shape runs in Python, in case the watch has missed a value
AUDIT_EVERY = 1000
MAX_SHAPES = 32  # each graph keeps gradients of its own


def captured(update: Callable[..., Any], experiment: Experiment) -> Callable[..., Any]:
    if experiment.config.trainer.capture:
        return CapturedStep(update, experiment)
    return update


class Shape:
    """One form of the step's arguments, and its graph."""

    def __init__(self, form: list[Any], arguments: tuple[Any, ...]) -> None:
        self.form = form
        self.arguments = tree_map_only(Tensor, _compact_copy, arguments)  # a graph reads the same memory each time
        self.leaves = tree_leaves(self.arguments)
        self.steps = 0
        self.operations: list[str] = []
        self.watch: Watch | None = None
        self.replay: Callable[[], None] | None = None
        self.outputs: Any = None
        self.gradients: list[Tensor | None] = []

    def load(self, leaves: list[Any]) -> None:
        for ours, given in zip(self.leaves, leaves, strict=True):
            if isinstance(ours, Tensor):
                ours.copy_(given)


class CapturedStep:
    def __init__(self, update: Callable[..., Any], experiment: Experiment) -> None:
        self.update = update
        self.experiment = experiment
        self.learning_rates = LearningRates(experiment.optimizer, experiment.device)
        self.gradients: list[Tensor | None] = []  # as the last step left them
        self.shapes: list[Shape] = []
        self.graphs: Graphs | None = None
        try:
            self.graphs = Graphs(experiment.device)
        except CannotCapture as reason:
            experiment.warnings.append(_sentence(reason))

    def __call__(self, *arguments: Any) -> Any:
        with self.learning_rates.as_tensors():
            if self.graphs:
                try:
                    return self.step(self.graphs, arguments)
                except CannotCapture as reason:  # the batch has not been trained on yet
                    self.give_up(reason)
            return self.in_python(tree_map_only(Tensor, _compact_copy, arguments))

    def step(self, graphs: Graphs, arguments: tuple[Any, ...]) -> Any:
        self.learning_rates.check()
        if not all(map(is_, self.current_gradients(), self.gradients)):
            raise CannotCapture("the gradients are replaced between steps")
        shape = self.shape_of(arguments)
        if shape is None:
            self.say(f"only {MAX_SHAPES} forms of the step's arguments are captured. Others are only slower.")
            outputs = self.in_python(tree_map_only(Tensor, _compact_copy, arguments))
        else:
            outputs = self.step_of_shape(graphs, shape)
        self.gradients = self.current_gradients()
        return outputs

    def shape_of(self, arguments: tuple[Any, ...]) -> Shape | None:
        leaves = tree_leaves(arguments)
        form = [(leaf.shape, leaf.dtype, leaf.device) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        for shape in self.shapes:
            if shape.form == form:
                shape.load(leaves)
                return shape
        if len(self.shapes) == MAX_SHAPES:
            return None
        self.shapes.append(Shape(form, arguments))
        return self.shapes[-1]

    def step_of_shape(self, graphs: Graphs, shape: Shape) -> Any:
        shape.steps += 1
        if shape.watch:
            shape.watch.check()
        if shape.steps <= WARM_UPS or shape.steps % AUDIT_EVERY == FIRST_AUDIT:
            with graphs.on_stream():
                return self.in_python(shape.arguments) if shape.steps == 1 else self.examine(shape)
        if shape.replay is None:
            with graphs.on_stream(), _capturable(self.experiment.optimizer):
                shape.replay, shape.outputs = graphs.capture(lambda: self.in_python(shape.arguments))
            shape.gradients = self.gradients = self.current_gradients()
        shape.replay()
        if not all(map(is_, shape.gradients, self.gradients)):  # for handlers that look at them
            for parameter, gradient in zip(self.parameters, shape.gradients, strict=True):
                parameter.grad = gradient
        if isinstance(shape.outputs, Tensor):  # the usual case, and much faster
            return shape.outputs.clone()
        return tree_map_only(Tensor, torch.clone, shape.outputs)

    def examine(self, shape: Shape) -> Any:
        """An ordinary step, which shows whether a replay would do the same."""
        reading = Reading()
        operations = Operations(self.experiment.device)
        with operations, nullcontext() if shape.watch else reading.of_calls():
            outputs = self.in_python(shape.arguments)
        if shape.replay and operations.seen != shape.operations:
            raise UserError(
                "The step has changed since it was captured, so this run may not have followed your code. "
                "It reads a Python value that gpu/watching.py cannot see. Start it anew with trainer.capture=false."
            )
        try:
            if operations.obstacle:
                raise CannotCapture(operations.obstacle)
            shape.watch = shape.watch or Watch(self.update, reading)
            shape.watch.check()
            shape.operations = shape.operations or operations.seen
            if operations.seen != shape.operations:
                raise CannotCapture("its operations differ from one step to the next")
        except CannotCapture as reason:
            self.give_up(reason)
        return outputs

    def in_python(self, arguments: tuple[Any, ...]) -> Any:
        with _as_in_a_capture():
            return self.update(*arguments)

    @cached_property
    def parameters(self) -> list[Tensor]:
        """Found at the first step, since the trainer may give the optimizer more than the model's."""
        parameters: list[Tensor] = list(self.experiment.model.parameters())
        for group in self.experiment.optimizer.param_groups:
            parameters += group["params"]
        return list(dict.fromkeys(parameters))

    def current_gradients(self) -> list[Tensor | None]:
        return list(map(attrgetter("grad"), self.parameters))

    def give_up(self, reason: CannotCapture) -> None:
        self.graphs = None
        self.shapes.clear()
        self.say(_sentence(reason))

    def say(self, warning: str) -> None:
        if warning not in self.experiment.warnings:
            self.experiment.warnings.append(warning)
            print(f"Warning: {warning}")


def _sentence(reason: CannotCapture) -> str:
    return f"the step is not captured, because {reason}. That is only slower."


def _compact_copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


@contextmanager
def _capturable(optimizer: Optimizer) -> Iterator[None]:
    """A fused optimizer computes the same with this flag, and refuses to be captured without it."""
    groups = [group for group in optimizer.param_groups if group.get("fused") and group.get("capturable") is False]
    for group in groups:
        group["capturable"] = True
    try:
        yield
    finally:
        for group in groups:
            group["capturable"] = False


@contextmanager
def _as_in_a_capture() -> Iterator[None]:
    """Autocast keeps no weights from one step for the next, and backward hooks run where gpu/reading.py sees them."""
    was_cached = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        with torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        torch.set_autocast_cache_enabled(was_cached)

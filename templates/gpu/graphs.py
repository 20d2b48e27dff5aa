"""CUDA graphs. A graph records the kernels that a function launches, and a replay launches them all again at once."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch


class CannotCapture(Exception):
    """Its text completes the sentence "The step is not captured, because ..."."""


@cache
def _side_stream(index: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(index)


class Graphs:
    """Those of one run. They share their memory, so a replay overwrites what any other has returned."""

    def __init__(self, device: torch.device) -> None:
        if device.type != "cuda":
            raise CannotCapture(f"it runs on {device.type}, and not on a CUDA GPU")
        self.index = torch.cuda.current_device() if device.index is None else device.index
        self.pool = torch.cuda.graph_pool_handle()
        self.stream = torch.cuda.current_stream(self.index)
        if self.stream == torch.cuda.default_stream(self.index):  # which cannot capture
            self.stream = _side_stream(self.index)
        gc.collect()  # an earlier run's graphs must not be destroyed while ours use their stream's workspace

    @contextmanager
    def on_stream(self) -> Iterator[None]:
        """For a capture and for the steps before it, in which libraries set up what they need on that stream."""
        outer = torch.cuda.current_stream(self.index)
        self.stream.wait_stream(outer)
        try:
            with torch.cuda.device(self.index), torch.cuda.stream(self.stream):
                yield
        finally:
            outer.wait_stream(self.stream)

    def capture(self, function: Callable[[], Any]) -> tuple[Callable[[], None], Any]:
        """Returns the replay, and the outputs that each replay fills. Until the first, nothing has been computed."""
        graph = torch.cuda.CUDAGraph()
        generator = torch.cuda.default_generators[self.index]
        spare = generator.clone_state()
        gc.disable()  # destroying another graph would end the capture
        try:
            # Unlike torch.cuda.graph, this does not wait for the other runs on the GPU, and lets their threads wait.
            graph.capture_begin(pool=self.pool, capture_error_mode="thread_local")
            try:
                outputs = function()
            finally:
                graph.capture_end()
        except RuntimeError as error:
            generator.graphsafe_set_state(spare)  # the old state may think that it is still being captured
            raise CannotCapture(f"CUDA refused it ({str(error).splitlines()[0]})") from error
        finally:
            gc.enable()
        return graph.replay, outputs

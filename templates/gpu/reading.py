"""Which of the project's functions a step calls, and the names that they mention."""

import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from torch import Tensor

from training.imports import is_library

# What an operator or a statement calls without naming it
IMPLIED = ("__call__", "__getitem__", "__setitem__", "__getattr__", "__iter__", "__contains__", "__len__", "__float__")


@dataclass
class Reading:
    """It errs towards too much: a branch that was not taken counts too."""

    codes: set[CodeType] = field(default_factory=set)
    arguments: list[tuple[str, Any]] = field(default_factory=list)  # of each call
    variables: list[tuple[dict[str, Any], str]] = field(default_factory=list)  # where each is looked up, and its name
    attributes: set[str] = field(default_factory=lambda: set(IMPLIED))  # of any object
    texts: set[str] = field(default_factory=set)  # which getattr may take for the name of an attribute
    may_be_absent: set[str] = field(default_factory=set)  # those of them in functions that use getattr or hasattr

    @contextmanager
    def of_calls(self) -> Iterator[None]:
        debugger = sys.gettrace()
        sys.settrace(self.on_call)
        try:
            yield
        finally:
            sys.settrace(debugger)

    def on_call(self, frame: FrameType, event: str, _: Any) -> None:
        if not is_the_users(frame.f_globals):
            return
        for name, value in frame.f_locals.items():
            if not isinstance(value, Tensor | Iterator):  # one that outlives the step is found where it is kept
                self.arguments.append((name, value))
        if frame.f_code not in self.codes:
            self.codes.add(frame.f_code)
            self.note_names(frame)

    def note_names(self, frame: FrameType) -> None:
        for instruction in dis.get_instructions(frame.f_code):
            name = instruction.argval
            if instruction.opname == "IMPORT_NAME":
                self.variables.append((sys.modules, name))
                self.variables.append((sys.modules, name.partition(".")[0]))
            elif instruction.opname.endswith("_GLOBAL"):
                is_builtin = name in frame.f_builtins and name not in frame.f_globals
                self.variables.append((frame.f_builtins if is_builtin else frame.f_globals, name))
            elif instruction.opcode in dis.hasname:
                self.attributes.add(name)
        texts = {constant for constant in frame.f_code.co_consts if isinstance(constant, str)}
        self.texts |= texts
        if {"getattr", "hasattr"} & set(frame.f_code.co_names):
            self.may_be_absent |= texts


def is_the_users(variables: dict[str, Any]) -> bool:
    """Whether these are the globals of a module that is neither a library's nor in this package."""
    is_ours = variables.get("__name__", "").startswith("gpu.")
    return not is_ours and not is_library(variables.get("__file__") or "")

"""Custom optimizers: loading from a Python file, naming, and validation of each batch."""

import inspect
import re
import sys
import traceback
import zlib
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cache, partial
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from swarmcast.errors import InputError, make_unknown_name_error
from swarmcast.optimizers.base import Batches, Box, Setup

FILE_REFERENCE = re.compile(r"(?P<path>.+\.py)(?::(?P<function>\w*))?", re.IGNORECASE | re.DOTALL)
FUNCTION_PREFIX = "python:"
"""Prefix of the stored name of a function object, which distinguishes it from a built-in optimizer's name."""
MAX_FILE_BYTES = 1_000_000


class OptimizerError(InputError):
    """A custom optimizer raised an exception or violated the generator protocol."""


@dataclass(frozen=True, repr=False)
class FileOptimizer:
    """The generator function `name` in the Python file `path`.

    It holds the file's `source`, so that workers need no copy of the file and later edits do not affect a run.
    """

    path: Path
    name: str
    source: bytes

    def __call__(self, setup: Setup, **constants: float) -> Batches:
        """Call the generator function."""
        return self.function(setup, **constants)

    def __repr__(self) -> str:
        """Identify the function and its source. Journals depend on this text, so it must not change."""
        return f"<{self.name} {zlib.crc32(self.source)}>"

    @property
    def function(self) -> Callable[..., Batches]:
        """The generator function. The source is executed once per process."""
        return getattr(_execute_module(self.path, self.source), self.name)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.function)


def load_optimizer(value: Any) -> Any:
    """Execute the file in a reference such as "mine.py:name" and return its `FileOptimizer`.

    A `value` that is no such reference is returned unchanged.
    """
    if not (isinstance(value, str) and (reference := FILE_REFERENCE.fullmatch(value.strip()))):
        return value
    path = Path(reference["path"]).expanduser().resolve()
    try:
        with path.open("rb") as file:
            source = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the optimizer file {path}: {error.strerror}.") from None
    if len(source) > MAX_FILE_BYTES:
        raise InputError(f"The optimizer file {path} exceeds the limit of {MAX_FILE_BYTES:,} bytes.")
    namespace = vars(_execute_module(path, source))
    generator_names = [name for name, member in namespace.items() if inspect.isgeneratorfunction(member)]
    function_name = reference["function"]
    if not function_name:
        example = f"{reference['path']}:{next(iter(generator_names), 'NAME')}"
        raise InputError(f"`optimizer` names a file but no function. Write it as {example}.")
    if not callable(namespace.get(function_name)):
        raise make_unknown_name_error(f"function in {path.name} called", function_name, generator_names)
    return FileOptimizer(path, function_name, source)


def get_name(function: Any) -> str:
    """Return the display name of a custom optimizer."""
    function = getattr(function, "func", function)  # A functools.partial has no __name__.
    if isinstance(function, FileOptimizer):
        return function.name
    return getattr(function, "__name__", type(function).__name__)


def get_stored_name(optimizer: Any) -> str:
    """Return the string that represents `optimizer` in config.toml and in a model file, which contain no code."""
    if isinstance(optimizer, FileOptimizer):
        return f"{optimizer.path}:{optimizer.name}"
    return optimizer if isinstance(optimizer, str) else FUNCTION_PREFIX + get_name(optimizer)


def is_custom_name(stored_name: str) -> bool:
    """Return whether `stored_name`, a result of `get_stored_name`, refers to a custom optimizer."""
    return stored_name.startswith(FUNCTION_PREFIX) or bool(FILE_REFERENCE.fullmatch(stored_name))


def compute_checksum(optimizer: Any) -> int:
    """Return a CRC-32 that changes when the file, function body or default constants of `optimizer` change.

    A comparison's journal stores it, so its value for a given optimizer must not change.
    """
    if isinstance(optimizer, partial):
        return zlib.crc32(repr((optimizer.args, optimizer.keywords)).encode(), compute_checksum(optimizer.func))
    bytecode = _extract_bytecode(getattr(optimizer, "__code__", optimizer))
    return zlib.crc32(repr((bytecode, getattr(optimizer, "__kwdefaults__", None))).encode())


def run_with_validation(function: Callable[..., Batches], setup: Setup, /, **constants: float) -> Batches:
    """Run the custom optimizer `function`, and raise `OptimizerError` if it violates the generator protocol."""
    subject = f"The optimizer {get_name(function)!r}"
    generator = _call_user_code(subject, function, setup, **constants)
    if not isinstance(generator, Generator):
        raise OptimizerError(f"{subject} is not a generator. It must submit each batch with: scores = yield points")
    scores = None
    evaluation_count = 0
    try:
        while (batch := _call_user_code(subject, generator.send, scores)) is not StopIteration:
            points = _validate_batch(batch, setup.box, f"{subject}, after {evaluation_count:,} evaluations, yielded")
            first_count = len(setup.first)
            if not evaluation_count and first_count and not np.array_equal(points[:first_count], setup.first):
                yield setup.first  # The search loop expects these points first, and already has their scores.
            scores = yield points
            evaluation_count += len(points)
    finally:
        _call_user_code(subject, generator.close)
    raise OptimizerError(
        f"{subject} stopped after {evaluation_count:,} of its {setup.budget:,} evaluations. "
        "Use an infinite loop: the search closes the generator when the budget is exhausted."
    )


def _extract_bytecode(code: Any) -> Any:
    """Return the instructions, names and constants of a code object, recursively. Other values are unchanged."""
    return (code.co_code, code.co_names, *map(_extract_bytecode, code.co_consts)) if inspect.iscode(code) else code


def _call_user_code(subject: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Return the result of `function`, or the class `StopIteration` if it raises that.

    Any other exception becomes an `OptimizerError` whose message starts with `subject` and has the line number.
    """
    try:
        return function(*args, **kwargs)
    except StopIteration:
        return StopIteration
    except (Exception, SystemExit) as error:
        # The first frame outside this module is in the user's file. Report the innermost frame in that file.
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        user_frames = [frame for frame in frames if frame.filename == frames[0].filename]
        location = f" in {Path(user_frames[-1].filename).name}, line {user_frames[-1].lineno}" if user_frames else ""
        raise OptimizerError(f"{subject} raised {type(error).__name__}{location}: {error}") from error


def _validate_batch(batch: Any, box: Box, message_prefix: str) -> np.ndarray:
    """Return `batch` as a float array of shape (k, d) inside `box`, or raise `OptimizerError`."""
    try:
        points = np.asarray(batch).astype(float, casting="same_kind")
    except TypeError, ValueError:
        raise OptimizerError(
            f"{message_prefix} a {type(batch).__name__} that is not an array of real numbers."
        ) from None
    if points.ndim != 2 or points.shape[1] != box.dimension_count or not len(points):
        raise OptimizerError(
            f"{message_prefix} an array of shape {points.shape}. A batch must have shape (k, {box.dimension_count}) "
            "with k >= 1. For a single point, yield point[None]."
        )
    is_inside = (box.low <= points) & (points <= box.high)
    if not is_inside.all():
        row, axis = np.argwhere(~is_inside)[0]
        if np.isnan(points[row, axis]):
            hint = "Check for a division by zero, or for arithmetic on the score inf of a failed candidate."
        else:
            hint = "Yield setup.box.clip(points) instead."
        raise OptimizerError(
            f"{message_prefix} {points[row, axis]} as coordinate {axis} of point {row}, which is outside the bounds "
            f"{box.low[axis]} to {box.high[axis]}. {hint}"
        )
    return points


@cache
def _execute_module(path: Path, source: bytes) -> ModuleType:
    """Execute `source` as a module, with the directory of `path` on `sys.path`."""
    module_name = f"_optimizer_{zlib.crc32(source)}"
    # Formatting a traceback through a module without a loader causes a DeprecationWarning.
    module = module_from_spec(ModuleSpec(module_name, SourceFileLoader(module_name, str(path)), origin=str(path)))
    module.__file__ = str(path)
    sys.modules[module_name] = module
    sys.path.insert(0, str(path.parent))
    try:
        _call_user_code(
            "The optimizer file", lambda: exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        )
    finally:
        sys.path.remove(str(path.parent))
    return module

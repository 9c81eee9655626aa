"""Writing a policy to a file that runs without rlcourse."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rlcourse._system.errors import UsageError, first_line
from rlcourse._system.extras import need
from rlcourse._system.files import write_atomically, writing_to

SUFFIXES = (".pt2", ".onnx")


def export(policy: Any, path: Path) -> Path:
    """A new .pt2 or .onnx file, for batches of any size."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise UsageError(f"{path} must end in {' or '.join(SUFFIXES)}.")
    if path.exists():
        raise UsageError(f"{path} already exists. Choose a new name.")
    if suffix == ".onnx":
        need("onnx", "ONNX files")
    obs, more = policy.example()
    inputs, batch = dict(_leaves("obs", obs)) | more, torch.export.Dim("batch")
    shapes: Any = torch.export.ShapesCollection()
    for tensor in inputs.values():
        shapes[tensor] = {0: batch}
    try:
        with _quiet():
            program = torch.export.export(policy, (obs,), more, dynamic_shapes=shapes)
            content = _pt2(program) if suffix == ".pt2" else _onnx(program, policy, [*inputs])
    except Exception as error:  # a user's network may do what the exporter cannot follow
        raise UsageError(
            f"torch cannot export this network: {first_line(error)}. Use run.policy() from Python, "
            "or keep its forward pass free of NumPy and of branches on values."
        ) from error
    with writing_to(path.parent):
        write_atomically(path, content)
    return path


def _pt2(program: torch.export.ExportedProgram) -> bytes:
    program.example_inputs = None  # they would be pickled
    torch.export.save(program, file := io.BytesIO())
    return file.getvalue()


def _onnx(program: torch.export.ExportedProgram, policy: Any, inputs: list[str]) -> bytes:
    outputs = [f"action_{name}" for name in getattr(policy, "names", ())] or ["action"]
    outputs += ["next_memory"] if "memory" in inputs else []
    done = torch.onnx.export(program, input_names=inputs, output_names=outputs, verbose=False)
    assert done is not None
    return done.model_proto.SerializeToString()


def _leaves(name: str, obs: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(obs, Tensor):
        yield name, obs
        return
    for key, part in obs.items() if isinstance(obs, dict) else enumerate(obs):
        yield from _leaves(f"{name}_{key}", part)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporters report on their own internals, and on libraries that are not needed."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)

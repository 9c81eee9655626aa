"""What can be said of an answer that matches no known wrong version."""

import linecache
from pathlib import Path
from typing import Any

from rlcourse.course.source import Source
from rlcourse.grading.cases import GRADIENT, MODIFIED, RESULT
from rlcourse.grading.frames import Frame
from rlcourse.grading.values import Plain, agree

# By a piece of the error's text, for errors whose own words mislead a beginner.
_ERRORS = {
    "Can't call numpy() on Tensor": "Do not detach here: that would cut the gradient. Use torch's "
    "functions on tensors, not NumPy's.",
    "Boolean value of Tensor": "Python's `if`, `or`, `min` and `max` take one value. For each "
    "element of a tensor, use `torch.where`, `|`, `torch.minimum` and `torch.maximum`. To test "
    "for None, write `is None`.",
    "truth value of an array": "Python's `if`, `or`, `min` and `max` take one value. For each "
    "element of an array, use `np.where`, `|`, `np.minimum` and `np.maximum`.",
    "bool tensor is not supported": "For a bool mask, write `~mask` or `1 - mask.float()`.",
    "is not defined": "An answer sees only its exercise file, and no other cell of the notebook. "
    "Put any import or helper above its `def`, in the same cell or in the file.",
    "No module named": "Check its spelling. A module of your own belongs beside the exercise file, "
    "in exercises/.",
}
_OUTSIDE = "It comes from no line of yours, so check your parameters and what you give back."


def describe_difference(label: str, expected: Plain, actual: Plain) -> str:
    if label == MODIFIED:
        return "The result is right, but the call changes its caller's data. Work on a copy."
    if label.startswith(GRADIENT):
        return "The values are right, but the gradient is not. Check what is detached."
    if label == RESULT and actual.get("text") == "None":
        return "It returns None. Is the `return` missing?"
    if expected["kind"] == actual["kind"] == "list":
        ours, theirs = expected["items"], actual["items"]
        if len(ours) != len(theirs):
            return f"There should be {len(ours)} items, and you have {len(theirs)}."
        for number, (a, b) in enumerate(zip(ours, theirs, strict=True), start=1):
            if not agree(a, b, 1e-4):
                inner = describe_difference("", a, b)
                if inner.startswith("Item"):
                    inner = f"Within it, i{inner[1:]}"
                return f"Item {number} of {len(ours)} differs. {inner}"
    if "shape" in expected and "shape" in actual:
        if expected["shape"] != actual["shape"]:
            ours, theirs = (x["shape"] or "[] (a scalar)" for x in (expected, actual))
            return f"The shape should be {ours}, and yours is {theirs}."
        if agree(expected, expected | {"values": actual["values"]}, 1e-4):
            ours, theirs = (f"{x['kind']} of {x['type']}" for x in (expected, actual))
            return f"The numbers are right, but their type should be {ours}, not {theirs}."
        if agree(expected, expected | {"values": [-x for x in actual["values"]]}, 1e-4):
            return "Here your answer has the right size and the wrong sign."
    return "This is none of the mistakes that the grader knows. Work the case through by hand."


def describe_error(source: Source, error: dict[str, Any]) -> list[str]:
    what = error["text"] if error["type"] == "Refused" else f"{error['type']}: {error['text']}"
    advice = [words for piece, words in _ERRORS.items() if piece in what]
    frames = describe_frames(source, error["frames"]) or [_OUTSIDE]
    return [source.as_written(what), *frames, *advice]


def describe_frames(source: Source, frames: list[Any]) -> list[str]:
    """As a traceback has them: each frame's place and function, and under that its code."""
    lines = []
    for file, line, function, times in map(Frame._make, frames):
        if file == source.filename:
            where, code = source.where(line), source.text.split("\n")[line - 1]
        else:
            folder = Path(source.filename).parent
            where = f"{Path(file).relative_to(folder)}, line {line}"
            linecache.checkcache(file)
            # The child names the file, and may not be allowed to read all that this process can.
            is_own = Path(file).resolve().is_relative_to(folder.resolve()) and Path(file).is_file()
            code = linecache.getline(file, line) if is_own else ""
        inside = "" if function == "<module>" else f", in {source.as_written(function)}"
        repeats = f" ({times} times)" if times > 1 else ""
        lines += [f"  {where}{inside}{repeats}", f"    {source.as_written(code.strip())[:200]}"]
    return lines

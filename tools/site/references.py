"""The pages that are written from the code: commands, the Python API and the bug catalogue."""

import contextlib
import importlib
import inspect
import io
import os
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any
from unittest import mock

from rlcourse import algos, cli
from rlcourse.core.settings import Settings
from rlcourse.course.syllabus import PACKAGE, find_lesson
from rlcourse.doctor.catalogue import KINDS


def command_line() -> str:
    lines = [
        "# Command-line reference",
        "Each command's `--help`. [Commands](commands.md) has examples, JSON and exit statuses.",
    ]
    actions = importlib.import_module("rlcourse.cli.class").ACTIONS
    for command in cli.COMMANDS:
        lines += [f"## {command}", _help(command)]
        if command == "class":
            lines += [_help(command, action) for action in actions]
    lines += ["## Settings", "Flags of `train` and `sweep`. In Python, write `_` for `-`."]
    for name in algos.NAMES:
        lines += [f"### {name}", _settings(algos.module_of(name).Config)]
    return "\n\n".join(lines) + "\n"


def api() -> str:
    lines = ["# API reference", "These names are promised. The rest of the package may change."]
    for module in public_modules():
        lines += [f"## {module.__name__}", f"```{{py:module}} {module.__name__}\n```", _doc(module)]
        for name in module.__all__:
            thing = getattr(module, name, None)  # an algorithm's module may not be loaded yet
            if thing is not None and not inspect.ismodule(thing):
                lines.append(_describe(name, thing))
    return "\n\n".join(lines) + "\n"


def bug_catalogue() -> str:
    lines = [
        "# Bug catalogue\n",
        "What [the doctor](../doctor.md) looks for, with causes before symptoms.\n",
        "| Kind | What is wrong | Lesson |\n|---|---|---|",
    ]
    for name, kind in KINDS.items():
        taught = find_lesson(kind.lesson)
        lesson = f"[{taught.number}](../../notebooks/{taught.notebook})"
        lines.append(
            f"| [{name}]({name}.md) | {kind.title[0].upper()}{kind.title[1:]} | {lesson} |"
        )
    return "\n".join([*lines, "\n```{toctree}\n:hidden:\n", *KINDS, "```\n"])


def public_modules() -> Iterator[ModuleType]:
    """Those with an `__all__`, the outermost first."""
    files = [p for p in PACKAGE.rglob("*.py") if re.search("(?m)^__all__", p.read_text("utf-8"))]
    paths = [p.relative_to(PACKAGE.parent).with_suffix("").parts for p in files]
    names = [".".join(parts).removesuffix(".__init__") for parts in paths]
    return map(importlib.import_module, sorted(names, key=lambda name: (name.count("."), name)))


def _help(*words: str) -> str:
    with (
        mock.patch.dict(os.environ, COLUMNS="84", NO_COLOR="1"),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.suppress(SystemExit),
    ):
        cli.main([*words, "--help"])
    return f"```text\n{printed.getvalue()}```"


def _settings(config: type[Settings]) -> str:
    rows = ["| Flag | Usual | Meaning |", "|---|---|---|"]
    for name, (_, setting) in config.declared().items():
        presets = (f" On {env}: `{p[name]}`." for env, p in config.PRESETS.items() if name in p)
        usual, meaning = "none" if setting.usual == "" else setting.usual, setting.help
        rows.append(f"| `--{name.replace('_', '-')}` | `{usual}` | {meaning}{''.join(presets)} |")
    return "\n".join(rows)


def _describe(name: str, thing: Any) -> str:
    if not callable(thing):
        return _directive("data", name, "")
    if not inspect.isclass(thing):
        return _directive("function", name + _signature(thing), _doc(thing))
    if issubclass(thing, Settings):
        return _directive("class", name, "Its fields are the [settings](cli.md#settings).")
    body = [_doc(thing)]
    for member, value in _members(thing).items():
        if inspect.isroutine(value):
            signature = member + _signature(getattr(thing, member))
            body.append(_directive("method", signature, _doc(value)))
        elif hasattr(value, "fget") or hasattr(value, "func"):
            body.append(_directive("property", member, _doc(value)))
    return _directive("class", name + _signature(thing), "\n\n".join(body), fence=5)


def _members(kind: type) -> dict[str, Any]:
    ours = [base for base in kind.__mro__ if base.__module__.startswith("rlcourse")]
    return {n: v for base in reversed(ours) for n, v in vars(base).items() if n[0] != "_"}


def _signature(thing: Any) -> str:
    try:
        signature = inspect.signature(thing)
    except ValueError:  # an exception that takes what the built-in one does
        return ""
    shown = [p for name, p in signature.parameters.items() if name != "self" and name[0] != "_"]
    text = str(signature.replace(parameters=shown)).removesuffix(" -> None")
    text = re.sub(r"<(?:function|class) '?([\w.]+)[^>]*>", r"\1", text).replace("<factory>", "...")
    return re.sub(r"\b(?:[a-z_]\w*\.)+(?=[A-Za-z]\w*(?:[\[\],) =]|$))", "", text)  # module paths


def _doc(thing: Any) -> str:
    """A docstring is Markdown already, but for its lists, such as "Attributes:"."""
    text = inspect.cleandoc(thing.__doc__ or "")
    if text.startswith(f"{getattr(thing, '__name__', '')}("):  # made up by a dataclass
        return ""
    return re.sub(
        r"(?m)^(\w+:)\n((?:    .*\n?)+)",
        lambda part: f"{part[1]}\n\n" + re.sub(r"(?m)^    ([\w*, ]+):", r"- `\1`:", part[2]),
        text,
    )


def _directive(kind: str, title: str, body: str, fence: int = 4) -> str:
    return f"{'`' * fence}{{py:{kind}}} {title}\n\n{body}\n{'`' * fence}"

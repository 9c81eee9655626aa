"""Failures that may be this computer's, and not the answer's. None of them is kept as a grade.

A doubt is a sentence that says why, and "" where there is none.
"""

import ast
import contextlib
import linecache
import re
import sys
import traceback
from typing import Any

from rlcourse._system.errors import first_line
from rlcourse._system.words import printable
from rlcourse.grading import isolation

# Signs of syntax, by the Python that brought it. They are sought only in text that does not parse.
_NEW_SYNTAX = {
    (3, 12): r"""(?mx) \b type [ ]+ \w+ [ ]* [=\[] | \b (?: def | class ) [ ]+ \w+ [ ]* \[
        # An f-string with its own quote, a backslash, a comment or a line's end inside a field.
        | \b (?i: f | fr | rf ) ("{3} | '{3} | ["']) (?: (?!\1) . ){0,200}?
          \{ [^{}\n]*? (?: \1 | [\\\#] | $ )""",
    (3, 13): r"(?x) \b (?: def | class | type ) [ ]+ \w+ [ ]* \[ [^(]{0,200} =",
    (3, 14): r"""(?mx) (?<! [\w'"\\] ) (?i: t | tr | rt ) (?! "{3} $ ) ["']
        | \b except \*? [ ]+ [\w.]+ [ ]* , .{0,200} :""",
}
_HERE = "{}.{}".format(*sys.version_info)
_NEWER = f"It may be written for a newer Python than {_HERE}, which runs here."


def about_syntax(error: SyntaxError, text: str) -> str:
    """For the error that parsing `text` raised."""
    signs = [sign for version, sign in _NEW_SYNTAX.items() if sys.version_info < version]
    in_f_string = sys.version_info < (3, 12) and "f-string" in error.msg
    return _NEWER if in_f_string or any(re.search(sign, text) for sign in signs) else ""


def about_error(error: BaseException, text: str) -> str:
    """For what the code in `text` raised. Called in the process that ran it."""
    match error:
        case KeyboardInterrupt():
            return "It was interrupted."
        case ImportError():
            return f"It imports something that this computer lacks: {first_line(error)}."
        case OSError():
            return f"This computer refused it something: {first_line(error)}."
        case SyntaxError(filename=file):
            return about_syntax(error, "".join(linecache.getlines(file or "")))
        case AttributeError(obj=owner) if _is_standard(owner):  # such as math.sumprod
            return _NEWER
        case NameError() if sys.version_info < (3, 14) and _is_in_annotation(error, text):
            return _NEWER  # from 3.14, annotations are not evaluated
    return ""


def about_reply(reply: dict[str, Any]) -> str:
    """For what `isolation` returned. A child puts what `about_error` says under "doubt"."""
    match reply.get("stopped"):
        case "clock":
            return "It stood still until the clock stopped it, as it would on a stalled computer."
        case "crash":
            return "Its process ended, by its own doing or from outside."
        case "memory" if isolation.MAX_EXTRA_MEMORY < isolation.USUAL_EXTRA_MEMORY:
            return f"It gets {isolation.memory_limit()} of memory here, and more elsewhere."
    return printable(str(reply.get("doubt", ""))[:300])


def _is_standard(owner: object) -> bool:
    """Whether it is a module of the standard library."""
    return isinstance(owner, type(sys)) and owner.__name__.split(".")[0] in sys.stdlib_module_names


def _is_in_annotation(error: NameError, text: str) -> bool:
    *_, (_, line) = traceback.walk_tb(error.__traceback__)
    with contextlib.suppress(SyntaxError):
        return any(
            isinstance(name, ast.Name) and (name.id, name.lineno) == (error.name, line)
            for node in ast.walk(ast.parse(text))
            if (annotation := getattr(node, "annotation", None) or getattr(node, "returns", None))
            for name in ast.walk(annotation)
        )
    return False

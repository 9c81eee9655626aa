"""Reading an exercise file without running it, and running only what one exercise needs.

So a half-written function, or a test call left at the bottom, costs no other exercise anything.
"""

import ast
import copy
import functools
import importlib.util
import linecache
import re
import symtable
import sys
import types
import warnings
from pathlib import Path
from typing import Any

from rlcourse.course import renaming

MAX_BYTES = 200_000
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Source:
    """Python text, parsed. Raises SyntaxError if it is not valid."""

    def __init__(self, text: str, filename: str) -> None:
        self.filename = filename
        self._needed: dict[str, list[ast.stmt]] = {}
        try:
            self.text, self.tree = text, _parse(text, filename)
        except IndentationError:
            # An editor that indents with tabs, in a file that came with spaces.
            self.text = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(4), text)
            self.tree = _parse(self.text, filename)

    @classmethod
    def read(cls, path: Path) -> "Source":
        """Decoded as Python itself would: a BOM and any line ending are fine."""
        if path.stat().st_size > MAX_BYTES:
            raise SyntaxError(f"it is larger than {MAX_BYTES // 1000} kB; cut it down")
        try:
            text = importlib.util.decode_source(path.read_bytes())
        except (SyntaxError, UnicodeError) as error:
            raise SyntaxError("it is not UTF-8 text; save it as UTF-8") from error
        return cls(text, str(path.resolve()))

    def definition(self, name: str) -> ast.stmt | None:
        """The last top-level statement that gives `name` its meaning."""
        return next((s for s in reversed(self.tree.body) if name in bound_names(s)), None)

    def span(self, statement: ast.stmt) -> slice:
        """The statement's lines in `text.split("\\n")`, decorators included."""
        decorators = getattr(statement, "decorator_list", [])
        return slice(min(s.lineno for s in [statement, *decorators]) - 1, statement.end_lineno)

    def text_of(self, name: str) -> str:
        statement = self.definition(name)
        return "\n".join(self.text.split("\n")[self.span(statement)]) if statement else ""

    def where(self, line: int) -> str:
        """A line of this text, named as the learner sees it."""
        return f"{Path(self.filename).name}, line {line}"

    def as_written(self, text: str) -> str:
        """Code or a message from this file, with helpers under the names that their cells use."""
        for name in {n for s in self.tree.body for n in bound_names(s)}:
            text = renaming.undo(text, name)
        return text

    def needed(self, name: str) -> list[ast.stmt]:
        """The top-level statements that `name` depends on, in their order."""
        if name not in self._needed:
            self._needed[name] = self._find_needed(name)
        return list(self._needed[name])

    def _find_needed(self, name: str) -> list[ast.stmt]:
        body = self.tree.body
        imported = {n for s in body if is_import(s) for n in bound_names(s)}
        affects = {s: bound_names(s) | (_touched_names(s) - imported) for s in body}
        names, chosen = {name, "*"}, set[ast.stmt]()
        while more := [s for s in body if s not in chosen and affects[s] & names]:
            chosen.update(more)
            names.update(*map(_global_reads, more))
        return [s for s in body if s in chosen]

    def load(self, name: str) -> Any:
        """Run what `name` needs, in a module of its own, and return it."""
        module = types.ModuleType(f"exercise_{Path(self.filename).stem}")
        module.__file__ = self.filename
        sys.modules[module.__name__] = module  # dataclasses look their module up
        linecache.checkcache(self.filename)
        code = ast.Module(self.needed(name), type_ignores=[])
        exec(compile(code, self.filename, "exec"), vars(module))
        if name not in vars(module):
            raise NameError(f"{Path(self.filename).name} does not define {name}")
        return vars(module)[name]


@functools.cache
def shipped(path: Path) -> Source:
    """A starter or a solution, parsed once: unlike a learner's file, it does not change."""
    return Source.read(path)


def meaning(*statements: ast.stmt | None) -> str:
    """Text that is equal for statements that differ only in layout, comments and docstrings."""
    tree = ast.Module([copy.deepcopy(s) for s in statements if s], type_ignores=[])
    for node in ast.walk(tree):
        if isinstance(node, Definition) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(tree)


def describe_syntax_error(error: SyntaxError, file: str) -> str:
    if not error.lineno:
        return f"{file} cannot be read: {error.msg}."
    line = f"\n    {error.text.strip()[:200]}" if error.text else ""
    return f"{file} has a syntax error on line {error.lineno}: {error.msg}.{line}"


def is_import(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Import | ast.ImportFrom)


def bound_names(node: ast.AST) -> set[str]:
    """The module-level names that a statement assigns. "*" stands for an import of all."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.ImportFrom(module="__future__"):
            return {"*"}
        case ast.alias():
            return {(node.asname or node.name).partition(".")[0]}
        case ast.Name(ctx=ast.Store()):
            return {node.id}
        case ast.comprehension():
            return set()
    return set[str]().union(*map(bound_names, ast.iter_child_nodes(node)))


def _touched_names(statement: ast.stmt) -> set[str]:
    """Names whose object the statement may change: `table[0] = 1`, `table.append(1)`."""
    names = set()
    for node in [] if isinstance(statement, Definition) else ast.walk(statement):
        match node:
            case (
                ast.Subscript(ast.Name(name), ctx=ast.Store())
                | ast.Attribute(ast.Name(name), ctx=ast.Store())
                | ast.Expr(ast.Call(ast.Attribute(ast.Name(name))))
            ):
                names.add(name)
    return names


def _global_reads(statement: ast.stmt) -> set[str]:
    names, tables = set(), [symtable.symtable(ast.unparse(statement), "<statement>", "exec")]
    while tables:
        table = tables.pop()
        names |= {s.get_name() for s in table.get_symbols() if s.is_global()}
        tables += table.get_children()
    return names


def _parse(text: str, filename: str) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Only compiling finds errors such as a `return` outside its function.
            compile(text, filename, "exec", dont_inherit=True)
            tree = ast.parse(text, filename)
            meaning(*tree.body)  # whatever is too deep for it is refused here, not later
    except ValueError as error:
        raise SyntaxError("it is not UTF-8 text; save it as UTF-8") from error
    except (RecursionError, MemoryError) as error:
        raise SyntaxError("an expression is nested too deeply; split it") from error
    return tree

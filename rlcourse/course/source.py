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
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from rlcourse.course import renaming

MAX_BYTES = 200_000
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Place(NamedTuple):
    """Where a statement of a file stands in the notebook cell that it came from."""

    title: str
    filename: str  # by which `linecache` knows the cell
    shift: int  # its line in the cell, less its line in the file


class Source:
    """Python text, parsed. Raises SyntaxError if it is not valid.

    Attributes:
        places: For statements that the learner sees in a cell, so that errors point there.
    """

    def __init__(self, text: str, filename: str) -> None:
        self.filename = filename
        self.places: dict[ast.stmt, Place] = {}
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

    def code(self, statement: ast.stmt) -> str:
        return "\n".join(self.text.split("\n")[self.span(statement)])

    def text_of(self, name: str) -> str:
        statement = self.definition(name)
        return self.code(statement) if statement else ""

    def where(self, line: int) -> str:
        """A line of this text, named as the learner sees it."""
        for statement, place in self.places.items():
            if self.span(statement).start < line <= self.span(statement).stop:
                return f"{place.title}, line {line + place.shift}"
        return f"{Path(self.filename).name}, line {line}"

    def as_written(self, text: str) -> str:
        """Code or a message from this file, with helpers under the names that their cells use."""
        for name in bound_names(self.tree):
            text = renaming.undo(text, name)
        return text

    def needed(self, *names: str, without: Collection[str] = ()) -> list[ast.stmt]:
        """The top-level statements that these names depend on, in their order.

        Names in `without` are not followed.
        """
        wanted, chosen = {*names, "*"}, set[ast.stmt]()
        while more := [s for s, x in self._affects.items() if s not in chosen and x & wanted]:
            chosen.update(more)
            wanted.update(*(global_names(s).difference(without) for s in more))
        return [s for s in self.tree.body if s in chosen]

    @functools.cached_property
    def _affects(self) -> dict[ast.stmt, set[str]]:
        imported = bound_names(*filter(is_import, self.tree.body))
        return {s: bound_names(s) | (touched_names(s) - imported) for s in self.tree.body}

    @functools.cached_property
    def meanings(self) -> frozenset[str]:
        return frozenset(map(meaning, self.tree.body))

    def run(self, *names: str) -> dict[str, Any]:
        """Run what these names need, in a module of its own, and return its variables."""
        module = types.ModuleType(f"exercise_{Path(self.filename).stem}")
        module.__file__ = self.filename
        sys.modules[module.__name__] = module  # dataclasses look their module up
        linecache.checkcache(self.filename)
        futures = list(filter(is_future, self.tree.body))
        for statement in self.needed(*names):
            filename = self.filename
            if place := self.places.get(statement):
                filename = place.filename
                statement = ast.increment_lineno(copy.deepcopy(statement), place.shift)
            code = ast.Module([*futures, statement], type_ignores=[])
            exec(compile(code, filename, "exec"), vars(module))
        return vars(module)

    def load(self, name: str) -> Any:
        """The function or class of this name."""
        if name not in (variables := self.run(name)):
            raise NameError(f"{Path(self.filename).name} does not define {name}")
        return variables[name]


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


def is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def bound_names(*nodes: ast.AST) -> set[str]:
    """The module-level names that statements assign. "*" stands for an import of all."""
    names = set()
    for node in nodes:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                names.add(node.name)
            case ast.ImportFrom(module="__future__"):
                names.add("*")
            case ast.alias():
                names.add((node.asname or node.name).partition(".")[0])
            case ast.Name(ctx=ast.Store()):
                names.add(node.id)
            case _ if not isinstance(node, ast.comprehension):
                names |= bound_names(*ast.iter_child_nodes(node))
    return names


def touched_names(statement: ast.stmt) -> set[str]:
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


@functools.lru_cache(maxsize=1000)
def global_names(statement: ast.stmt) -> frozenset[str]:
    """The module-level names that a statement uses or assigns, in its functions' bodies too."""
    text = ast.unparse(_AsGenerators().visit(ast.parse(ast.unparse(statement))))
    names, tables = set(), [symtable.symtable(text, "<statement>", "exec")]
    while tables:
        table = tables.pop()
        names |= {s.get_name() for s in table.get_symbols() if s.is_global()}
        tables += table.get_children()
    return frozenset(names - {"__conditional_annotations__"})  # Python 3.14 adds that itself


class _AsGenerators(ast.NodeTransformer):
    """From Python 3.12 on, `symtable` counts a comprehension's variables as the outer scope's."""

    def visit(self, node: ast.AST) -> ast.AST:
        match node := self.generic_visit(node):
            case ast.ListComp(element, generators) | ast.SetComp(element, generators):
                return ast.GeneratorExp(element, generators)
            case ast.DictComp(key, value, generators):
                return ast.GeneratorExp(ast.Tuple([key, value], ast.Load()), generators)
        return node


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

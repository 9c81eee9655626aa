"""Which modules are the user's, and what their files say. Nothing here imports one."""

import ast
import re
import sys
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

# What every run stands on. A run records their versions, and a sweep outlives an upgrade.
_BASE = {"rlcourse", "gymnasium", "numpy", "torch", "pettingzoo", "mpe2"}
_MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "clear"}
_LITERALS = ast.Constant, ast.Tuple, ast.Load, ast.UnaryOp, ast.unaryop, ast.BinOp, ast.operator
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def find(name: str) -> ModuleSpec | None:
    """What a new process would import. None for a script, a notebook or an exercise file."""
    package, *inner = name.split(".")
    if package in ("", "__main__"):
        return None
    spec = next(filter(None, (finder.find_spec(package, None) for finder in sys.meta_path)), None)
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return spec


def is_base(name: str) -> bool:
    """Part of Python, or of a package that rlcourse stands on."""
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:  # unless it is the user's own code.py or queue.py
        spec = find(package)
        home = Path(ast.__file__).parent
        return not (spec and str(spec.origin).endswith(".py")) or _place(spec).is_relative_to(home)
    return package in _BASE


def is_library(name: str) -> bool:
    """Installed, and so not being edited. An editable install is the user's."""
    spec = find(name.partition(".")[0])
    folders = _place(spec).parts if spec else ()
    return is_base(name) or "site-packages" in folders or "dist-packages" in folders


def _place(spec: ModuleSpec) -> Path:
    return Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))


class ModuleFile:
    """A module as it is on disk now, which is what a worker gets.

    Attributes:
        meaning: Its text without comments, docstrings, layout or `__main__` block.
    """

    def __init__(self, name: str, spec: ModuleSpec) -> None:
        self._package = name if spec.submodule_search_locations else name.rpartition(".")[0]
        read = getattr(spec.loader, "get_data", None)
        self.meaning: bytes = read(spec.origin) if read and spec.origin else b""
        try:
            with warnings.catch_warnings(action="ignore"):
                self._tree = ast.parse(self.meaning)
        except (SyntaxError, ValueError):  # a compiled extension, which counts byte for byte
            self._tree = ast.Module([], [])
            return
        self._tree.body = [line for line in self._tree.body if not _is_main_block(line)]
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Module | ast.ClassDef | _Function) and ast.get_docstring(node):
                del node.body[0]
        self.meaning = ast.unparse(self._tree).encode()

    def imports(self) -> Iterator[str]:
        """Every name that it may import as a module, also inside a function or by a string."""
        for node in ast.walk(self._tree):
            match node:
                case ast.Import(names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module, names, level):
                    above = self._package.rsplit(".", level - 1)[0] if level else ""
                    base = ".".join(filter(None, [above, module]))
                    yield from (f"{base}.{alias.name}" for alias in names)
                case ast.Constant(str(text)) if re.fullmatch(r"[\w.]+:[\w./-]+", text):
                    yield text.partition(":")[0]  # an entry point, or an env id
                case ast.Call(
                    ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                    [ast.Constant(str(text)), *_],
                ):
                    yield text

    def written_by(self, functions: Collection[str]) -> set[str]:
        """The globals and attributes that these functions change: counters, caches and logs."""
        names = set[str]()
        defined = [node for node in ast.walk(self._tree) if isinstance(node, _Function)]
        for node in (n for one in defined if one.name in functions for n in ast.walk(one)):
            match node:
                case ast.Global():
                    names.update(node.names)
                case ast.Attribute(ctx=ast.Store()) if _last_name(node.value) != "self":
                    names.add(node.attr)
                case ast.Subscript(ctx=ast.Store()):
                    names.add(_last_name(node.value))
                case ast.Attribute() if node.attr in _MUTATORS:
                    names.add(_last_name(node.value))
        return names

    def literals(self) -> set[str]:
        """The globals, class attributes and `NAME['key']`s set once, to a value written out."""
        stores, names = Counter(_stores(self._tree)), set()
        scopes = [n for n in ast.walk(self._tree) if isinstance(n, ast.Module | ast.ClassDef)]
        for line in (line for scope in scopes for line in scope.body):
            match line:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                    values = {name: value}
                    if isinstance(value, ast.Dict):
                        pairs = zip(value.keys, value.values, strict=True)
                        values = {f"{name}[{ast.unparse(k)}]": v for k, v in pairs if k}
                    names |= {k for k, v in values.items() if stores[name] == 1 and _is_literal(v)}
        return names


def _stores(node: ast.AST) -> Iterator[str]:
    """The name in each assignment outside a function, also where an item of it is assigned."""
    if isinstance(node, ast.Name | ast.Subscript) and isinstance(node.ctx, ast.Store):
        yield _last_name(node)
    elif not isinstance(node, _Function):
        for child in ast.iter_child_nodes(node):
            yield from _stores(child)


def _is_literal(value: ast.expr | None) -> bool:
    return value is not None and all(isinstance(node, _LITERALS) for node in ast.walk(value))


def _is_main_block(line: ast.stmt) -> bool:
    guarded = isinstance(line, ast.If) and not line.orelse and ast.unparse(line.test)
    return guarded == "__name__ == '__main__'"


def _last_name(node: ast.expr) -> str:
    """`seen`, of `Env.seen[x][y]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")

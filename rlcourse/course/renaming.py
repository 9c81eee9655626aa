"""Another name for a cell's helper, where the exercise file has given its own to something else.

So the file stays plain Python, and each answer in it means what it means in its cell.
"""

import ast
import re
from collections.abc import Iterator

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_JOIN = "__of_"
Edit = tuple[int, int, int, str]  # a line, two byte offsets in it, and the text for between them


def name_in_file(name: str, exercise: str) -> str:
    # Inside a class, Python would mangle a name that starts with two underscores.
    return f"{name}{_JOIN}{exercise}" + ("__" if name.startswith("__") else "")


def name_in_cell(name: str) -> str:
    return name.partition(_JOIN)[0]


def rename(text: str, name: str, new: str) -> str:
    """`text` with the global variable `name` called `new`. Lines keep their numbers."""
    lines = [line.encode() for line in text.split("\n")]
    for line, start, end, piece in sorted(_edits(ast.parse(text), name, new, lines), reverse=True):
        lines[line - 1] = lines[line - 1][:start] + piece.encode() + lines[line - 1][end:]
    return b"\n".join(lines).decode()


def undo(text: str, new: str) -> str:
    """Takes `rename` back, in code or in a message. Other names are left alone."""
    if (name := name_in_cell(new)) == new:
        return text
    text = re.sub(rf'\b{new} = __import__\("([\w.]+)"\)', r"import \1", text)
    return re.sub(rf"\b({name} as )?{new}\b", name, text)


def _edits(
    node: ast.AST, name: str, new: str, lines: list[bytes], hidden: bool = False
) -> Iterator[Edit]:
    """With `hidden`, `name` is a class's attribute here, though not inside its methods."""

    def word_in(node: ast.stmt) -> Edit:
        found = re.compile(rf"\b{name}\b".encode()).search(lines[node.lineno - 1], node.col_offset)
        return (node.lineno, *found.span(), new) if found else (node.lineno, 0, 0, "")

    match node:
        case _ if hidden:
            pass
        case ast.Name(id=found) if found == name:
            yield node.lineno, node.col_offset, node.col_offset + len(name.encode()), new
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() if node.name == name:
            yield word_in(node)
        case ast.Global(names) if name in names:
            yield word_in(node)
        case ast.Import([ast.alias(module, None)]) if module.startswith(f"{name}."):
            # `import a.b as c` would give a.b, where `import a.b` gives a.
            end = node.end_col_offset or 0
            yield node.lineno, node.col_offset, end, f'{new} = __import__("{module}")'
        case ast.alias(found, alias) if (alias or found) == name:
            yield node.lineno, node.col_offset, node.end_col_offset or 0, f"{found} as {new}"

    body: list[ast.AST] = []
    if isinstance(node, _FUNCTIONS | ast.ClassDef):
        body += node.body if isinstance(node.body, list) else [node.body]
    shadowed = _is_local(name, node, body)
    for child in ast.iter_child_nodes(node):
        if child not in body:
            yield from _edits(child, name, new, lines, hidden)
        elif isinstance(node, ast.ClassDef) or not shadowed:
            yield from _edits(child, name, new, lines, shadowed)


def _is_local(name: str, scope: ast.AST, body: list[ast.AST]) -> bool:
    given = ast.walk(scope.args) if isinstance(scope, _FUNCTIONS) else []
    local = any(isinstance(node, ast.arg) and node.arg == name for node in given)
    nodes = list(body)
    while nodes:
        match node := nodes.pop():
            case ast.Global(names) if name in names:
                return False
            case ast.Name(found, ast.Store()) | ast.alias(found, None) | ast.alias(_, found):
                local |= found == name
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                local |= node.name == name
            case _ if not isinstance(node, ast.Lambda | ast.comprehension):
                nodes += ast.iter_child_nodes(node)
    return local

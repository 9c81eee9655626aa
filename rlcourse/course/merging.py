"""Taking one answer, with its imports and helpers, out of an exercise file, and putting one in."""

import ast
import builtins

from rlcourse._system.errors import UsageError
from rlcourse.course import renaming
from rlcourse.course.source import (
    MAX_BYTES,
    Source,
    bound_names,
    global_names,
    is_future,
    is_import,
    meaning,
    shipped,
)
from rlcourse.course.syllabus import Exercise

OWNER = "# From the cell of "  # and an exercise's name, above each import or helper that it owns


def extract(file: Source, exercise: Exercise) -> str:
    """The answer as a cell would hold it: all it needs, less the starter and other answers."""
    needed = [
        s for s in file.needed(exercise.name, without=_neighbours(exercise)) if not is_future(s)
    ]
    # Another cell's statement counts only if it is borrowed, and not if it repeats an import.
    at_hand = bound_names(*(s for s in needed if _owner(file, s) in ("", exercise.name)))
    statements = [
        s
        for s in needed
        if (owner := _owner(file, s)) == exercise.name
        or not (bound_names(s) & at_hand if owner else meaning(s) in _given(exercise))
    ]
    text, names = _text(file, statements), bound_names(*statements)
    for name in sorted(names):
        if (plain := renaming.name_in_cell(name)) not in names:
            text = renaming.undo(text, name)
            names.add(plain)
    return text


def essence(answer: str, exercise: Exercise) -> frozenset[str]:
    """Equal for extracted answers that differ only in layout, comments and the helpers' order."""
    return frozenset(map(meaning, ast.parse(answer).body)) - _given(exercise)


def holds(file: Source, answer: str, exercise: Exercise) -> bool:
    """Whether putting this answer in the file would change nothing that runs."""
    texts = extract(file, exercise), extract(merge(file, answer, exercise), exercise)
    return essence(texts[0], exercise) == essence(texts[1], exercise)


def merge(file: Source, answer: str, exercise: Exercise, previous: str = "") -> Source:
    """The file with `answer` in place of its own. No other answer gets a different helper.

    `previous` is what the same cell held before: the lines that it has dropped go too.
    """
    name, cell = exercise.name, Source(answer, "cell")
    needed = [s for s in cell.needed(name) if not is_future(s)]
    gone = _replaced(file, exercise, bound_names(*needed), previous)
    staying = [s for s in file.tree.body if s not in gone]

    text = _text(cell, needed)
    for clash in sorted(_clashes(needed, staying) - {name}):
        text = renaming.rename(text, clash, renaming.name_in_file(clash, name))
        if clash in bound_names(ast.parse(text)):
            raise UsageError(f"Put the import of {clash} on a line of its own, and run again.")
    own = Source(text, "cell")
    block = _text(own, own.tree.body, owner=name)
    # A file from an earlier release may lack the imports and constants of a newer exercise.
    starter, known = shipped(exercise.lesson.starter), bound_names(*staying, *needed)
    lacking = {n for s in needed for n in global_names(s)} - known
    if added := starter.needed(*lacking, without=known):
        block = f"{_text(starter, added)}\n\n\n{block}"

    lines: list[str | None] = [*file.text.rstrip("\n").split("\n"), None]
    spared = {n for s in staying for n in lines_of(file, s)}
    for statement in gone:
        numbers = lines_of(file, statement)
        for n in set(numbers) - spared:
            lines[n] = None
        end = numbers.stop
        while statement is not file.definition(name) and lines[end] == "":
            lines[end], end = None, end + 1
    if home := file.definition(name):
        lines[lines_of(file, home).start] = block
    else:
        lines[-1] = f"\n\n{block}"
    if futures := [ast.unparse(s) for s in cell.tree.body if is_future(s)]:
        start = (file.tree.body[0].end_lineno or 0) if ast.get_docstring(file.tree) else 0
        lines[start:start] = [line for line in futures if line not in lines]
    merged = "\n".join(line for line in lines if line is not None).strip("\n") + "\n"
    if len(merged.encode()) > MAX_BYTES:
        raise UsageError(f"{exercise.lesson.file} would pass {MAX_BYTES // 1000} kB. Cut it down.")
    return Source(merged, file.filename)


def _replaced(file: Source, exercise: Exercise, new: set[str], previous: str) -> list[ast.stmt]:
    """The statements that give way to an answer which defines the names `new`."""
    name, neighbours = exercise.name, _neighbours(exercise)
    mine, theirs = file.needed(name, without=neighbours), file.needed(*neighbours, without=[name])
    before = set(map(meaning, ast.parse(previous).body))
    given = bound_names(shipped(exercise.lesson.starter).tree)
    gone, defined = [], set[str]()
    for statement in file.tree.body:
        names, owner = bound_names(statement), _owner(file, statement)
        is_given = bool(names & given - defined)
        defined |= names
        rebound = bool(names) and names <= new
        owned = owner == name or (
            not owner and statement in mine and (rebound or meaning(statement) in before)
        )
        if name in names:
            gone.append(statement)
        elif owned and not is_given:
            # An answer that borrows a helper follows its owner's edits, but never loses it.
            only_here = names - bound_names(*(s for s in file.tree.body if s is not statement))
            if not (statement in theirs and only_here - {"*"}) or (owner and rebound):
                gone.append(statement)
    return gone


def _clashes(new: list[ast.stmt], staying: list[ast.stmt]) -> set[str]:
    """The names that `new` would take from others. Importing the same thing again takes none."""
    meanings: dict[str, set[str]] = {name: {"built in"} for name in vars(builtins)}
    for statement in staying:
        for name, target in _targets(statement):
            meanings.setdefault(name, set()).add(target)
    fresh = [
        s
        for s in new
        if not (is_import(s) and all(meanings.get(n) == {target} for n, target in _targets(s)))
    ]
    return bound_names(*fresh) & meanings.keys() - {"*"}


def _targets(statement: ast.stmt) -> list[tuple[str, str]]:
    """Each name that it assigns, and what it imports under that name, if anything."""
    if not isinstance(statement, ast.Import | ast.ImportFrom):
        return [(name, "") for name in bound_names(statement)]
    start = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
    return [(name, start + alias.name) for alias in statement.names for name in bound_names(alias)]


def _neighbours(exercise: Exercise) -> set[str]:
    return {other.name for other in exercise.lesson.exercises} - {exercise.name}


def _given(exercise: Exercise) -> frozenset[str]:
    return shipped(exercise.lesson.starter).meanings


def lines_of(source: Source, statement: ast.stmt) -> range:
    """Its lines, with the comments right above it and the indented ones right below."""
    lines, span = source.text.split("\n"), source.span(statement)
    start, stop = span.start, span.stop
    ends = {s.end_lineno for s in source.tree.body}
    while start and start not in ends and lines[start - 1].startswith("#"):
        start -= 1
    while stop < len(lines) and lines[stop][:1].isspace() and lines[stop].strip().startswith("#"):
        stop += 1
    return range(start, stop)


def _owner(source: Source, statement: ast.stmt) -> str:
    above = source.text.split("\n")[
        lines_of(source, statement).start : source.span(statement).start
    ]
    return next((x.removeprefix(OWNER).strip() for x in above if x.startswith(OWNER)), "")


def _text(source: Source, statements: list[ast.stmt], owner: str = "") -> str:
    """These statements alone. With `owner`, its imports and helpers are marked as its own."""
    lines, text, end, after_import = source.text.split("\n"), "", 0, False
    for statement in statements:
        numbers = lines_of(source, statement)
        piece = [lines[n] for n in numbers if n >= end and not lines[n].startswith(OWNER)]
        if not piece:  # it shares a line with the last
            continue
        if numbers.start >= end:
            text += "" if after_import and is_import(statement) else "\n\n"
            if owner and owner not in bound_names(statement):
                piece.insert(0, OWNER + owner)
        text += "\n".join(piece) + "\n"
        end, after_import = numbers.stop, is_import(statement)
    return text.strip("\n")

"""A saved notebook's cells as plain Python, line for line. No shell command of theirs is run."""

import io
import json
import re
import shlex
import tokenize
from pathlib import Path

from rlcourse._system.errors import UsageError

_RUN_THEIR_BODY = ("time", "timeit", "capture", "prun")
_MAGIC = re.compile(
    r"(?P<indent>\s*)(?:(?P<target>[\w.,\s]+=\s*)?(?:%(?P<name>\w+)\s*(?P<rest>.*)|!.*)"
    r"|\?.*|[\w.*]+\?\??\s*)"
)
# IPython takes these with no % in front.
_BARE = re.compile(
    r"(pip|conda|cd|ls|mkdir|matplotlib|run) +(?!(in|is|if|and|or|not) )([\w~\"']|[./-][\w.]).*"
)


def python_cells(notebook: Path) -> dict[int, str]:
    """The code cells, by their number among all cells."""
    if not (cells := _code_cells(notebook)):
        raise UsageError(f"{notebook} has no code cell. Save it, if it is open.")
    return {number: _as_python(source) for number, source in cells.items()}


def source_line(notebook: str, cell: int, line: int) -> str:
    """As the user wrote it, or nothing if it is gone."""
    try:
        return _code_cells(Path(notebook))[cell].split("\n")[line - 1]
    except (UsageError, OSError, LookupError):
        return ""


def _code_cells(notebook: Path) -> dict[int, str]:
    try:
        saved = json.loads(notebook.read_bytes())
        # Format 3 has sheets of cells, and calls their code "input".
        cells = (saved["worksheets"][0] if "worksheets" in saved else saved)["cells"]
        return {
            number: "".join(cell.get("source") or cell.get("input", "")).replace("\r\n", "\n")
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(f"{notebook} is no Jupyter notebook. Open it, and save it anew.") from None


def _as_python(source: str) -> str:
    lines = source.split("\n")
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    if whole := re.match(r"\s*%%(\w+)(.*)", lines[first]):
        if whole[1] in ("writefile", "file"):
            return _writing(whole[2], "\n".join(lines[first + 1 :]))
        lines[first] = ""
        return _as_python("\n".join(lines)) if whole[1] in _RUN_THEIR_BODY else ""
    margin = lines[first].removesuffix(lines[first].lstrip())  # which IPython forgives
    made: list[str] = []
    continued = False
    for line in (line.removeprefix(margin) for line in lines):
        magic = _MAGIC.fullmatch(f"%{line}" if _BARE.fullmatch(line) else line)
        if continued:
            made.append("")
        elif magic and _between_statements(made):
            made.append(magic["indent"] + _statement(magic))
        else:
            made.append(line)
            continue
        continued = line.endswith("\\") and not (magic and magic["name"] in _RUN_THEIR_BODY)
    return "\n".join(made)


def _between_statements(lines: list[str]) -> bool:
    """Inside brackets or a string, a line may well begin with % or !=."""
    try:
        list(tokenize.generate_tokens(io.StringIO("\n".join([*lines, ""])).readline))
    except (tokenize.TokenError, SyntaxError):
        return False
    return True


def _statement(magic: re.Match[str]) -> str:
    """What the magic does that the training could depend on."""
    name, rest, target = magic["name"], (magic["rest"] or "").strip(), magic["target"] or ""
    if name in _RUN_THEIR_BODY and rest:
        return target + re.sub(r"^(-[nrpsl] ?\w+ +|-[a-z] +)*", "", rest)
    if target:
        return f"{target}[]"
    if name == "cd" and (folder := _names(rest)):  # IPython goes on if there is no such folder
        return (
            f"(lambda os, to: os.path.isdir(to) and os.chdir(to))(__import__('os'), {folder[0]!r})"
        )
    if name in ("env", "set_env") and (pair := re.fullmatch(r"(\w+)\s*[= ]\s*(.*)", rest)):
        return f"__import__('os').environ[{pair[1]!r}] = {pair[2]!r}"
    if name == "run" and (words := _names(rest)) and words[0].endswith(".py"):
        run = f"__import__('runpy').run_path({words[0]!r}, globals(), '__main__')"
        argv = _words(rest)[_words(rest).index(words[0]) :]
        return f"__import__('sys').argv = {argv!r}; globals().update({run})"
    return "pass"


def _writing(options: str, text: str) -> str:
    mode = "a" if {"-a", "--append"} & set(_words(options)) else "w"
    file = "".join(_names(options)[-1:])
    return f"with open({file!r}, {mode!r}, encoding='utf-8') as _: print({text!r}, file=_)"


def _words(text: str) -> list[str]:
    try:
        return [word.strip("'\"") for word in shlex.split(text, posix=False)]
    except ValueError:  # a lone quote
        return text.split()


def _names(text: str) -> list[str]:
    return [word for word in _words(text) if not word.startswith("-")]

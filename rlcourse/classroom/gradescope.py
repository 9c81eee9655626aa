"""An autograder zip for Gradescope. `autograder.py` is what runs there."""

import contextlib
import dataclasses
import importlib.metadata
import io
import json
import re
import sys
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path

from rlcourse.classroom.assignment import FORMAT, Assignment
from rlcourse.classroom.autograder import CHECK, USER
from rlcourse.classroom.people import due_dates, enrolled
from rlcourse.classroom.secret import read_key
from rlcourse.course.syllabus import MATERIAL, PACKAGE

_SETUP = """\
#!/usr/bin/env bash
# Installs rlcourse from this zip, on the Python and the library versions that made the zip.
set -euo pipefail
umask 022
root="${{AUTOGRADER_ROOT:-/autograder}}"
torch_wheels="${{TORCH_WHEELS:-https://download.pytorch.org/whl/cpu/torch/}}"

if ! python3 -c "import ensurepip" 2>/dev/null; then
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y python3-venv
fi
# The image's own Python may be too old. uv finds the right one, or downloads it. Students' code
# runs as another user, so it must not be one in root's home.
python3 -m venv "$root/tools"
"$root/tools/bin/pip" install --no-cache-dir uv
UV_PYTHON_INSTALL_DIR="$root/python" PATH=/usr/local/bin:/usr/bin:/bin \\
    "$root/tools/bin/uv" venv --seed --python {python} "$root/venv"

python="$root/venv/bin/python"
"$python" -m pip install --no-cache-dir --find-links "$torch_wheels" \\
    -r "$root/source/requirements.txt"
site="$("$python" -c "import sysconfig; print(sysconfig.get_path('purelib'))")"
cp -R "$root/source/package/rlcourse" "$site/"
"$python" -m compileall -q "$site/rlcourse"
trial=("$python" -P -c "import rlcourse.classroom.autograder, rlcourse.grading.child")
if [ "$EUID" = 0 ]; then runuser -u {user} -- "${{trial[@]}}"; else "${{trial[@]}}"; fi
"""
_RUN = """\
#!/usr/bin/env bash
root="${AUTOGRADER_ROOT:-/autograder}"
export OMP_NUM_THREADS=1
umask 022
mkdir -p "$root/results"
cp "$root/source/first_results.json" "$root/results/results.json"  # in case all else fails
exec "$root/venv/bin/python" -P -m rlcourse.classroom.autograder "$root"
"""
_FIRST_RESULTS = {"score": 0, "extra_data": {"status": "check"}, "tests": [CHECK]}


def autograder_zip(assignment: Assignment, notes: list[str]) -> bytes:
    """It holds this assignment's key, and not the secret that other assignments may share."""
    key, students = read_key(assignment), enrolled(assignment, notes)
    due_dates(assignment, students)  # a mistyped extension is refused here, and not there
    if assignment.extensions and not students:
        notes.append("With no roster, an extension must name the email address on Gradescope.")
    if assignment.cases and assignment.visibility == "visible":
        notes.append("Marks are visible at once, so students can try diagnoses until one passes.")
    if students and not all(any("@" in x for x in (s.id, *s.aliases)) for s in students):
        notes.append("Students with no email on the roster need their id on Gradescope's.")
    roster = [dataclasses.asdict(student) for student in students]
    files = {
        "setup.sh": _SETUP.format(python="{}.{}".format(*sys.version_info), user=USER).encode(),
        "first_results.json": json.dumps(_FIRST_RESULTS).encode(),
        "run_autograder": _RUN.encode(),
        "requirements.txt": "".join(f"{line}\n" for line in _requirements()).encode(),
        "class.toml": assignment.path.read_bytes(),
        "class.json": json.dumps(
            {"format": FORMAT, "key": key.value.hex(), "roster": roster}
        ).encode(),
    }
    files |= {f"package/rlcourse/{name}": path.read_bytes() for name, path in _package()}
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            info = zipfile.ZipInfo(name)
            info.create_system = 3  # Unix, or the mode would not count when made on Windows
            info.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _package() -> Iterator[tuple[str, Path]]:
    """Its files as a wheel lays them out, whether this is a wheel or a checkout. No notebooks."""
    for path in filter(Path.is_file, sorted(PACKAGE.rglob("*"))):
        parts = path.relative_to(PACKAGE).parts
        if not any(part in ("__pycache__", "_material") or part[0] == "." for part in parts):
            yield "/".join(parts), path
    for folder in ("exercises", "solutions"):
        for path in sorted((MATERIAL / folder).glob("*.py")):
            yield f"_material/{folder}/{path.name}", path


def _requirements() -> Iterator[str]:
    """What students have, pinned to what is installed here, so that marks there are marks here."""
    for requirement in [*_declared(), "scipy", "tzdata"]:  # students have SciPy through mpe2
        name = re.split(r"[^\w.-]", requirement)[0]
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            version = importlib.metadata.version(name).partition("+")[0]
            requirement = f"{name}=={version}{'+cpu' if name == 'torch' else ''}"
        yield requirement


def _declared() -> list[str]:
    """The package's requirements, and those of the extras that `python run.py` installs."""
    extras = ("course", "multi-agent")
    if MATERIAL.parent != PACKAGE:
        project = tomllib.loads((MATERIAL / "pyproject.toml").read_text("utf-8"))["project"]
        optional = [line for extra in extras for line in project["optional-dependencies"][extra]]
        lines = project["dependencies"] + optional
    else:
        mark = re.compile(rf"""; *extra == ['"]({"|".join(extras)})['"]$""")
        lines = [mark.sub("", line) for line in importlib.metadata.requires("rlcourse") or []]
    # What is left with a marker is for another extra, or another platform.
    return sorted({line for line in lines if ";" not in line and not line.startswith("rlcourse")})

"""Check that constraints.txt installs on every Python and system that run.py accepts.

python run.py pins

It reads the index's metadata, and downloads no package.
"""

import itertools
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

import run

SYSTEMS = [
    "x86_64-manylinux_{}_{}".format(*run.OLDEST_GLIBC),
    "aarch64-manylinux_{}_{}".format(*run.OLDEST_GLIBC),
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
]
PATCHES = range(25)  # more than any Python has had


def unresolved(root: Path) -> Iterator[str]:
    """By uv, which unlike pip can resolve for another system, and without the wheels."""
    special = re.findall(r'python_full_version *== *"(.+?)"', _constraints(root))
    command = [sys.executable, "-m", "uv", "pip", "compile", "--quiet", "--only-binary", ":all:"]
    command += ["pyproject.toml", "-c", "constraints.txt", "--python", sys.executable]
    command += ["--extra", "course", "--extra", "tests", "--extra", "lint"]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "{}.{}".format(*run.OLDEST_MACOS)}
    for python, system in itertools.product([f"{v}.0" for v in run.PYTHONS] + special, SYSTEMS):
        target = ["--python-version", python, "--python-platform", system]
        done = subprocess.run(command + target, cwd=root, env=variables, capture_output=True)
        if done.returncode:
            reason = " ".join(done.stderr.decode(errors="replace").split())
            yield f"Python {python} on {system}: {reason}"


def excluded(root: Path) -> Iterator[str]:
    """uv heeds only the lower bound of a package's Pythons. pip heeds `<` and `!=` as well."""
    for line in _constraints(root).splitlines():
        if not (text := line.partition("#")[0].strip()):
            continue
        pin = Requirement(text)
        for package in metadata.distributions(name=pin.name):
            allowed = SpecifierSet(",".join(package.metadata.get_all("Requires-Python", [])))
            left_out = [python for python in _pythons_of(pin) if python not in allowed]
            if left_out and package.version in pin.specifier:
                yield f"{pin} needs Python {allowed}, which leaves out {left_out[0]}."


def _pythons_of(pin: Requirement) -> Iterator[str]:
    for minor, patch in itertools.product(run.PYTHONS, PATCHES):
        python = {"python_version": minor, "python_full_version": f"{minor}.{patch}"}
        if not pin.marker or pin.marker.evaluate(python):
            yield python["python_full_version"]


def _constraints(root: Path) -> str:
    return (root / "constraints.txt").read_text("utf-8")


def main(root: Path = run.ROOT) -> int:
    problems = [*excluded(root), *unresolved(root)]
    fine = f"The pins suit Python {', '.join(run.PYTHONS)} on {', '.join(SYSTEMS)}."
    print("\n".join(problems) or fine)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())

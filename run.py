"""Set rlcourse up in .venv, then run it. Needs only Python 3.11 to 3.14.

python run.py                   open the course in JupyterLab
python run.py test [ARGS]       run the test suite; ARGS go to pytest
python run.py test --lessons    run every notebook under nbval
python run.py lint              run ruff, mypy and import-linter
python run.py pins              check that constraints.txt suits every supported Python and system
python run.py site [DIR]        build the course as a static site, in build/site
python run.py COMMAND [ARGS]    any rlcourse command, such as: train ppo
"""

# Python 3.6 must get far enough to be refused. So: no newer syntax, and annotations in quotes.

import hashlib
import http.client
import importlib.util
import json
import os
import platform
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import urllib.request
from pathlib import Path

PYTHONS: "list[str]" = ["3.11", "3.12", "3.13", "3.14"]  # SyntaxError here? Run: python3 run.py
OLDEST_MACOS = (14, 0)
OLDEST_GLIBC = (2, 28)
LONGEST_PATH = 192  # what torch's deepest file adds to the clone's path, on Windows

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
STATE = VENV / "rlcourse-setup.json"
LOG = VENV / "rlcourse-setup.log"
CPU_TORCH = "https://download.pytorch.org/whl/cpu/torch/"

# What pip's log may hold, and what it means. The first that matches counts: with no network, pip
# goes on to say that it found no version.
CAUSES = [
    (r"No space left on.*|Disk quota exceeded.*", "The disk is full. Free some GB, and run again."),
    (
        r"\[(Errno 13|WinError (5|32))\].*",
        "A file is in use, or not yours to write. Close JupyterLab, and run again.",
    ),
    (
        r"certificate verify failed[^(]*",
        "pip does not trust the index's certificate. Set PIP_CERT to your network's own.",
    ),
    (
        r"Retrying \(Retry\(total=0.*|(ReadTimeout|Protocol|Proxy)Error: .*|incomplete-download.*",
        "pip cannot reach its index. Check the network and any proxy, and run again.",
    ),
    (
        r"(?<=The conflict is caused by:)(\n +.+)+|No matching distribution.*|.*different Python.*",
        "pip's index has no such version for this Python and system. If the index is a mirror, "
        "try without it. Or install without the pins, as in docs/setup.md.",
    ),
    (r"(?im)^ *error:.*", "pip failed."),
]


class SetupError(Exception):
    """The message names the cause and the way out."""


def set_up(extras: "set[str]") -> None:
    """Install what is missing. The state file says "done" only after pip has finished."""
    state = read_state()
    files = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    wanted = hashlib.sha256(b"".join([*files, os.fsencode(ROOT)])).hexdigest()
    installed = set(state.get("extras", "").split())
    if state.get("done") == wanted and extras <= installed and succeeds(PYTHON, "-c", ""):
        return

    check_path()
    # It is the Python in .venv that has to suit, and another one may have made it.
    if not succeeds(PYTHON, "-Ec", "import pip, run; run.check_system(); run.check_python()"):
        check_system()
        check_python()
        make_venv()
        state, installed = {}, set()
    names = sorted(extras | installed)
    options = ["--only-binary", ":all:", "-c", "constraints.txt", "-e", f".[{','.join(names)}]"]
    options += torch_options()
    if "unfinished" in state:
        say("The last install did not finish. Installing everything again.")
        options.append("--ignore-installed")  # a half-written package can look installed
    else:
        say("Installing into .venv. This takes a few minutes, once.")
    write_state({"unfinished": wanted, "extras": " ".join(installed)})
    pip_install(options)
    write_state({"done": wanted, "extras": " ".join(names)})


def check_python() -> None:
    version = "{}.{}".format(*sys.version_info)
    if platform.python_implementation() != "CPython":
        this = platform.python_implementation()
    elif sysconfig.get_config_var("Py_GIL_DISABLED"):
        this = f"the free-threaded {version}"
    elif version not in PYTHONS:
        this = version
    else:
        return
    launcher = "py -" if sys.platform == "win32" else "python"
    found = [v for v in PYTHONS if v != version and succeeds(*f"{launcher}{v} -V".split())]
    newest = (found or PYTHONS)[-1]
    way_out = "Run" if found else f"Get Python {newest} from python.org, and run"
    raise SetupError(
        f"rlcourse needs Python {PYTHONS[0]} to {PYTHONS[-1]}, and this is {this}. "
        f"{way_out}: {launcher}{newest} run.py"
    )


def check_system() -> None:
    """The pinned torch has builds for four systems, and none can be made in reasonable time."""

    def refuse(what: str, way_out: str) -> None:
        elsewhere = "or use Colab or Kaggle, as in docs/setup.md"
        raise SetupError(f"The course's PyTorch has no build for {what}. {way_out}, {elsewhere}.")

    def older(version: str, oldest: "tuple[int, int]") -> bool:
        return (*map(int, re.findall(r"\d+", version)), 0) < oldest

    machine = platform.machine()
    if sys.maxsize < 2**32:
        refuse("a 32-bit Python", "Install a 64-bit one")
    if platform.system() == "Darwin":
        if machine != "arm64":
            refuse("Intel Macs", "If this Mac has Apple silicon, install a Python made for arm64")
        if older(platform.mac_ver()[0], OLDEST_MACOS):
            refuse(f"macOS {platform.mac_ver()[0]}", f"Update to macOS {OLDEST_MACOS[0]} or newer")
    elif platform.system() == "Windows":
        if sysconfig.get_platform() != "win-amd64":  # Python's own kind: Arm can emulate x64
            refuse("Windows on Arm", "Clone and run it inside WSL")
    elif platform.system() != "Linux" or machine not in ("x86_64", "aarch64"):
        refuse(f"{platform.system()} on {machine}", "Find a computer with x86-64 or Arm Linux")
    else:
        libc, version = platform.libc_ver()
        if libc != "glibc" or older(version, OLDEST_GLIBC):
            this = f"glibc {version}" if libc == "glibc" else "a C library other than glibc"
            refuse(f"Linux with {this}", "Run it on one with glibc {}.{}+".format(*OLDEST_GLIBC))


def check_path() -> None:
    """Windows ends a path at 259 characters unless told otherwise, so try the longest."""
    if platform.system() != "Windows":
        return
    probe = ROOT / ("x" * (LONGEST_PATH - 1))
    try:
        probe.touch()
    except FileNotFoundError:
        raise SetupError(
            f"This folder's path is too long for Windows: {len(str(ROOT))} characters, where "
            f"PyTorch's files leave room for {259 - LONGEST_PATH}. Move the clone to a short "
            r"path, such as C:\rlcourse, or switch on long paths in Windows."
        ) from None
    probe.unlink()


def make_venv() -> None:
    ours = (VENV / "pyvenv.cfg").exists() or STATE.exists()
    if VENV.exists() and not ours and any(path.is_file() for path in [VENV, *VENV.rglob("*")]):
        raise SetupError(f"{VENV} is not a virtual environment. Move it away, and run again.")
    if os.pathsep in str(VENV):
        raise SetupError(f"Python makes no .venv in a path with {os.pathsep!r}. Move the clone.")
    if not importlib.util.find_spec("ensurepip"):
        package = "python{}.{}-venv".format(*sys.version_info)
        raise SetupError(f"This Python lacks venv. On Debian or Ubuntu: sudo apt install {package}")
    say("Making the virtual environment .venv.")
    base = getattr(sys, "_base_executable", sys.executable)  # not the one about to be cleared
    if subprocess.call([base, "-m", "venv", "--clear", str(VENV)], stdout=sys.stderr):
        raise SetupError("Python could not make .venv, for the reason above.")


def pip_install(options: "list[str]") -> None:
    """pip's own output goes to the log, and a few lines of progress to the user."""
    command = [PYTHON, "-u", "-X", "utf8", "-m", "pip", "install", "--disable-pip-version-check"]
    command += ["--no-input", "--no-color", "--progress-bar=off", *options]  # nobody watches it
    say(f"pip's output goes to {LOG}")
    lines: list[str] = []
    with LOG.open("wb", buffering=0) as log:
        pip = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        try:
            for line in pip.stdout or ():
                log.write(line)
                lines.append(line.decode(errors="replace").rstrip())
                show_progress(lines)
            pip.communicate()
        finally:
            pip.kill()  # if we were interrupted
    if pip.returncode:
        raise SetupError(f"{cause(lines, pip.returncode)}\n  All that pip said is in {LOG}")


def show_progress(lines: "list[str]") -> None:
    large = re.match(r" *Downloading (\w+)\S* \((\d{3,}\S* MB|\S+ GB)\)", lines[-1])
    if large:
        say(f"Downloading {large[1]}, {large[2]}.")
    elif lines[-1].startswith("Installing collected packages"):
        say(f"Unpacking the packages: {lines[-1].count(',') + 1} in all.")
    elif lines[-1].startswith("Collecting"):
        count = sum(line.startswith("Collecting") for line in lines)
        if count % 30 == 0:
            say(f"Fetching the packages: {count} so far.")


def cause(lines: "list[str]", status: int) -> str:
    if status < 0:
        return f"pip was ended by signal {-status}. If memory ran out, free some, and run again."
    for pattern, meaning in CAUSES:
        found = re.search(pattern, "\n".join(lines))
        if found:
            return f"{meaning}\n  pip: {' '.join(found[0].split())[-400:]}"
    return "pip failed."


def torch_options() -> "list[str]":
    """On Linux, PyPI's torch brings gigabytes of CUDA. Without a GPU, offer pip the CPU build.

    pip prefers it, because 2.x+cpu sorts above 2.x. PyPI's other builds hold no CUDA.
    """
    if sys.platform != "linux" or succeeds("nvidia-smi", "-L"):
        return []
    try:  # asked first, because pip would retry a dead address for every package
        urllib.request.urlopen(CPU_TORCH, timeout=5).close()
    except (OSError, http.client.HTTPException):
        say("PyTorch's CPU index cannot be reached, so pip may take the larger CUDA build.")
        return []
    return ["--find-links", CPU_TORCH]


def read_state() -> "dict[str, str]":
    try:
        return {key: str(value) for key, value in json.loads(STATE.read_bytes()).items()}
    except (OSError, ValueError, AttributeError):
        return {}


def write_state(state: "dict[str, str]") -> None:
    scratch = STATE.with_suffix(".tmp")
    scratch.write_text(json.dumps(state), encoding="utf-8")
    scratch.replace(STATE)


def succeeds(*command: str) -> bool:
    try:
        subprocess.check_output(command, stderr=subprocess.STDOUT, cwd=ROOT, timeout=120)
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def say(words: str) -> None:
    """To standard error, so that a command's --json output stays one document."""
    print(f"run.py: {words}", file=sys.stderr, flush=True)


def test(args: "list[str]") -> int:
    set_up({"course", "tests"})
    command = [PYTHON, "-m", "pytest", "-n", "2"]
    if "--lessons" in args:
        args = [arg for arg in args if arg != "--lessons"]
        command += ["--dist", "loadfile", "--nbval-lax", "--nbval-current-env"]
        command += ["--nbval-cell-timeout", "300", "-o", "testpaths=notebooks"]
    # An empty workspace: the lessons run with no exercise done, and no learner's file is read.
    with tempfile.TemporaryDirectory() as empty:
        variables = {"RLCOURSE_WORKSPACE": empty, "OMP_NUM_THREADS": "1"}
        variables["VIRTUAL_ENV"] = str(VENV)  # or the doctor would go to another that is active
        return subprocess.call([*command, *args], cwd=ROOT, env={**os.environ, **variables})


def lint() -> int:
    set_up({"course", "tests", "lint"})
    imports = "from importlinter.cli import lint_imports_command as main; main()"
    commands = [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]]
    return max(abs(subprocess.call([PYTHON, *c], cwd=ROOT)) for c in [*commands, ["-c", imports]])


def pins() -> int:
    set_up({"course", "tests", "lint"})
    return subprocess.call([PYTHON, "-m", "tools.pins"], cwd=ROOT)


def site(args: "list[str]") -> int:
    set_up({"site"})
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.call([PYTHON, "-P", "-m", "tools.site", *args], env=variables)


def rlcourse(args: "list[str]") -> int:
    set_up({"course"})
    command = [PYTHON, "-P", "-m", "rlcourse", *args]
    if os.name == "posix":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the command to answer
    return subprocess.call(command)


def main(args: "list[str]") -> int:
    if args[:1] in (["-h"], ["--help"]):
        print(__doc__)
        return 0
    try:
        if args[:1] == ["test"]:
            return test(args[1:])
        if args[:1] == ["site"]:
            return site(args[1:])
        if args == ["lint"]:
            return lint()
        if args == ["pins"]:
            return pins()
        if not args or args == ["--no-lab"]:
            os.chdir(ROOT)  # so that the workspace is the same one from wherever this is called
            args = ["start", *args]
        return rlcourse(args)
    except SetupError as error:
        say(str(error))
    except OSError as error:
        say(f"Cannot use {error.filename}: {error.strerror}. Clone into a folder of your own.")
    except KeyboardInterrupt:
        say("Stopped. Run it again to go on.")
        return 130
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

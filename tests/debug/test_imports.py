import subprocess
import sys


def test_the_instruments_load_nothing_of_the_subjects_or_the_course():
    code = "import sys, rlcourse.debug; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.split(".")[1] for name in loaded if name.startswith("rlcourse.")}
    assert "debug" in packages
    assert not packages & {"navigation", "teams", "imitation", "course", "lessons", "grading"}

"""The guard goes by file, so these find each answer by its name, wherever it is today."""

import ast
from collections import defaultdict

import pytest

from rlcourse.course.syllabus import PACKAGE, all_exercises, find_exercise
from rlcourse.grading.checks import check_of
from rlcourse.grading.own_answers import ANSWERS, guarded, watched

# What answers an exercise under another name. A function of the exercise's own name needs no line.
OTHER_NAMES = {
    "RunningNorm": "RunningNormalizer",
    "collect_rollout": "collect_steps",
    "td_target": "one_step_target",
    "ReplayBuffer": "Replay",
    "should_learn": "Schedule",
    "train_dqn": "QNetwork",
    "soft_update": "update_target",
    "independent_values": "IndependentTeam",
    "curve_on_grid": "Curve",
    "distances_to": "Scene",
    "spl": "NavScore",
    "siamese": "Siamese",
    "oracle_policy": "Scene",
}


@pytest.fixture(scope="module")
def files_defining():
    found = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        if path.relative_to(PACKAGE).parts[0] not in ("lessons", "_material"):
            for node in ast.parse(path.read_bytes()).body:
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    found[node.name].append(str(path))
    return found


def test_every_guarded_path_exists():
    paths = {*ANSWERS, *(path for x in all_exercises() for path in check_of(x).forbidden)}
    # A folder that git has emptied may linger, with its __pycache__.
    there = {x for x in paths if (PACKAGE / x).is_file() or (PACKAGE / x / "__init__.py").is_file()}
    assert paths == there


def test_the_packages_answer_to_each_exercise_is_guarded(files_defining):
    assert [name for name in OTHER_NAMES.values() if not files_defining[name]] == []
    unguarded = [
        (exercise.name, file)
        for exercise in all_exercises()
        for file in files_defining[OTHER_NAMES.get(exercise.name, exercise.name)]
        if not file.startswith(guarded(check_of(exercise).forbidden))
    ]
    assert unguarded == []


def test_every_algorithm_is_guarded(files_defining):
    algorithms = set(files_defining["train"]) & set(files_defining["Config"])
    assert algorithms
    assert [file for file in algorithms if not file.startswith(guarded(()))] == []


@pytest.mark.parametrize(("exercise", "noted"), [("interquartile_mean", True), ("gae", False)])
def test_a_call_is_noted_only_where_it_gives_the_answer(exercise, noted):
    from rlcourse.runs.statistics import interquartile_mean

    reply = {}
    with watched(__file__, check_of(find_exercise(exercise)).forbidden, reply):
        interquartile_mean([1.0, 2.0, 3.0, 4.0])
    assert reply == ({"borrowed": "interquartile_mean"} if noted else {})

from rlcourse.course.syllabus import find_lesson
from tests.course.conftest import OPEN

ASKED = find_lesson("ppo").predictions[0]


def test_nothing_is_told_until_the_learner_commits(ppo):
    def predict(letter):
        text = ppo.ok(f"lesson.predict({ASKED.name!r}, {letter!r})")
        return text, [choice.letter for choice in ASKED.choices if choice.why in text]

    for nothing in ("", "z", "ab", 1):
        text, told = predict(nothing)
        assert "No prediction yet" in text and not told
    wrong = next(choice.letter for choice in ASKED.choices if choice.letter != ASKED.right)
    text, told = predict(f" {wrong.upper()}.")
    assert f"Not {wrong}." in text and told == sorted([wrong, ASKED.right])
    text, told = predict(ASKED.right)
    assert told == [ASKED.right] and f"Your first prediction was {wrong}." in text

    ppo.restart()  # with a renewed notebook, whose quotes are empty again
    ppo.ok(OPEN)
    assert f"Not {wrong}." in predict("")[0]
    assert "Did you mean" in ppo.run(f"lesson.predict({ASKED.name[:-1]!r})").text

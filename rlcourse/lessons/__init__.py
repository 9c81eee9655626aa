"""One folder a lesson. See docs/writing-lessons.md.

`lesson.toml` has its number, hints and predictions, `checks.py` what the grader tries, `figures.py`
its own drawings, and `planted.py` its planted bug.
"""

"""The diagnosis form, as people fill it in and save it."""

import random

from rlcourse.clinic.form import FORM, Form, form_text, read_form
from rlcourse.clinic.kinds import CHOICES, NOTHING

BUGS = sorted(CHOICES.keys() - {NOTHING})
WESTERN = ["KL", "0,5", "naïve", "à", "±", "€", "“rose”", "it's", "C:\\runs", "#1", '"x"', "\n"]
OTHERS = ["γ", "λ≈0.95", "学习率", "→", "😀"]


def saved(text, rng, encodings):
    data = text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    encoding = rng.choice(encodings)
    return ("\ufeff" + data if encoding.startswith("utf-16") else data).encode(encoding)


def test_a_form_reads_the_same_however_it_is_saved(tmp_path):
    rng = random.Random(0)
    for _ in range(300):
        is_western = rng.random() < 0.5
        words = rng.choices(WESTERN if is_western else WESTERN + OTHERS, k=rng.randrange(12))
        named, evidence = rng.sample(BUGS, rng.randint(1, 2)), " ".join(words).strip()
        spelt = [rng.choice([x, x.upper(), x.replace("-", "_"), f" {x} "]) for x in named]
        encodings = ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"]
        encodings += ["cp1252"] if is_western else []
        (tmp_path / FORM).write_bytes(saved(form_text(spelt, evidence), rng, encodings))
        assert read_form(tmp_path) == Form(tuple(named), evidence)


def test_a_damaged_diagnosis_is_read_rightly_or_is_unreadable(tmp_path):
    rng, outcomes = random.Random(1), set()
    for _ in range(500):
        named = rng.sample(BUGS, rng.randint(1, 2))
        data = bytearray(form_text(named, "It rose.").encode())
        start = data.index(b"bugs = ")
        at = rng.randrange(start, data.index(b"\n", start))
        data[at : at + rng.randrange(2)] = bytes([rng.randrange(256)])
        (tmp_path / FORM).write_bytes(data)
        form = read_form(tmp_path)
        outcomes.add(form.unreadable)
        assert form.problem if form.unreadable else form.named == tuple(named), data[start:][:80]
    assert outcomes == {True, False}


def test_a_blank_or_missing_form_is_not_unreadable(tmp_path):
    assert not read_form(tmp_path).unreadable
    (tmp_path / FORM).write_text(form_text())
    assert not read_form(tmp_path).unreadable
    for line in ('bug = ["wrong-test"]', '# bugs = ["wrong-test"]'):
        (tmp_path / FORM).write_text(form_text().replace("bugs = []", line))
        assert read_form(tmp_path).unreadable

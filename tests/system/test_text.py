import codecs
import random

import pytest

from rlcourse._system.errors import UsageError
from rlcourse._system.text import decode

WESTERN = ["Zoë Müller", "José Ñúñez", "Søren Åberg", "O\u2019Neil", "Ann", "Groß", "é", "Ç"]
OTHERS = ["李明", "Иван", "Nguyễn Văn", "Łukasz", "مريم"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_even_a_short_roster_comes_back_as_it_was_written(encoding):
    draw = random.Random(0)
    names = WESTERN if encoding == "cp1252" else WESTERN + OTHERS
    for _ in range(1000):
        rows = range(draw.randint(1, 4))
        text = "".join(f"{draw.randrange(999)},{draw.choice(names)}\r\n" for _ in rows)
        assert decode(text.encode(encoding), "roster.csv") == text


@pytest.mark.parametrize("data", [b"", codecs.BOM_UTF8])
def test_an_empty_file_is_empty_text(data):
    assert decode(data, "roster.csv") == ""


@pytest.mark.parametrize(
    "data", [bytes(range(256)), "id,name".encode("utf-16-le"), "山田、太郎".encode("shift_jis")]
)
def test_what_is_in_none_of_the_encodings_is_refused_by_name(data):
    with pytest.raises(UsageError, match=r"roster\.csv cannot be read as text"):
        decode(data, "roster.csv")

"""Programs that follow the released docs keep working."""

import inspect
import pkgutil
from pathlib import Path

import pytest

LINES = (Path(__file__).parent / "fixtures" / "public-names-1.txt").read_text("utf-8").splitlines()
RELEASED = {name: keywords for name, *keywords in (x.split() for x in LINES if x[0] != "#")}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_name_is_where_it_was_and_takes_its_keywords(name):
    found = pkgutil.resolve_name(name)
    if keywords := RELEASED[name]:
        parameters = inspect.signature(found).parameters.values()
        by_name = {x.name for x in parameters if x.kind != x.POSITIONAL_ONLY}
        assert set(keywords) <= by_name

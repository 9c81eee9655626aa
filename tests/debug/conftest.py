import pytest

from rlcourse.bugs.kinds import BUG_KINDS
from rlcourse.debug import Finding


@pytest.fixture(autouse=True)
def every_bug_that_an_instrument_names_is_in_the_list(monkeypatch):
    make = Finding.__init__

    def checked(finding, *args, **kwargs):
        make(finding, *args, **kwargs)
        assert finding.severity == "note" or finding.kind in BUG_KINDS

    monkeypatch.setattr(Finding, "__init__", checked)

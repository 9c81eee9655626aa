import pytest

OPEN = "import torch\nfrom rlcourse.notebook import Lesson\nlesson = Lesson('ppo')"


@pytest.fixture
def ppo(kernel):
    """A kernel that has opened lesson 07, with no workspace yet."""
    kernel.ok(OPEN)
    return kernel

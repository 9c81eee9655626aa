"""Every stored format has a version, and a release reads its own and all earlier ones."""

from rlcourse._system.errors import UsageError


class NewerFormatError(UsageError):
    """A reader lets this pass, where it would report any other error as damage."""


def check_format(version: float, newest: int, name: object) -> None:
    if version > newest:
        raise NewerFormatError(
            f"{name} has format {version:g}, from a newer rlcourse. This one reads up to {newest}. "
            "Upgrade rlcourse."
        )

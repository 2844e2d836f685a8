"""A release of torch, as users name it."""

import re

Version = tuple[int, int]

_VERSION = re.compile(r"v?(\d{1,3})\.(\d{1,3})(?:[.+a-z][\w.+*]*)?")


def parse_version(text: str) -> Version:
    """The major and minor number of a version such as `2.4` or `2.4.1+cu121`."""
    if not (match := _VERSION.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is not a torch version; write one such as 2.4 or 1.13.1")
    return int(match[1]), int(match[2])

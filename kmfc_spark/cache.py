"""The user's cache folder, for compiled kernels and Java's class archive. It never holds data."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def cache_folder() -> Path | None:
    """The first of these that can be written. What is in it gets executed, so it must be closed to strangers."""
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    chosen = os.environ.get("KMFC_CACHE")
    # Containers often run under a user who has no home.
    for place in (chosen, f"{users}/kmfc-spark", f"{tempfile.gettempdir()}/kmfc-cache-{os.getuid()}"):
        if place and os.path.isabs(place):
            with suppress(OSError):
                os.makedirs(place, 0o700, exist_ok=True)
                status = os.lstat(place)
                is_mine = status.st_uid == os.getuid() and not status.st_mode & stat.S_IWOTH
                if (is_mine or place == chosen) and os.access(place, os.W_OK):
                    return Path(place)
    return None

"""Where a path of a job points. One without a scheme is local."""

import os
import re
from pathlib import Path


def is_local(path: str) -> bool:
    return path.startswith("file:") or not re.match(r"[A-Za-z][\w+.-]*:/", path)


def local_path(path: str) -> Path:
    # Hadoop drops "link/.." from a path, where the kernel would follow the link.
    return Path(os.path.abspath(re.sub(r"^/+", "/", re.sub(r"^file:(//(localhost)?)?", "", path))))

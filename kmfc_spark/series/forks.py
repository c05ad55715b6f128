"""Notices a private folder that is behind its own series, as one restored from an older backup is.

Such a folder cannot know what it missed. The published manifests can, so those near the output are read.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from kmfc_spark.errors import JobError
from kmfc_spark.storage import files
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.record import SeriesRecord
from kmfc_spark.storage.release import MANIFEST


def refuse_fork(output: Folder, last_output: str | None, series: SeriesRecord, run_id: str) -> None:
    """`last_output` is where the private folder believes that the series' latest release went."""
    for place in _neighbours(output, last_output):
        number = _rival_number(place, series["id"], run_id)
        if number >= series["number"]:
            raise JobError(
                f"{place} is release {number} of this series, and the private folder would now make number "
                f"{series['number']}: it is an older copy. Two releases that continue the same one can be combined "
                "to learn sensitive values. Restore the private folder as its latest run left it. "
                "If it is lost, and nobody can get both old and new releases, start again with --new-series."
            )


def _rival_number(place: Folder, series_id: str, run_id: str) -> int:
    """The number of the release there, or 0 if there is none of this series but the very same."""
    # A neighbour may be anything, or closed to this user.
    with suppress(Exception):
        published = place.read_json(MANIFEST)
        if published["series"]["id"] == series_id and published["run_id"] != run_id:
            return int(published["series"]["number"])
    return 0


def _neighbours(output: Folder, last_output: str | None) -> Iterator[Folder]:
    """All beside this output and the last, and all between them in a layout such as 2027/01/31."""
    parents = {os.path.dirname(path) for path in (output.path, last_output) if path}
    for parent in sorted(parents):
        # Spark Connect cannot list a remote folder.
        with suppress(JobError):
            yield from _children(files.folder(output.spark, parent))
    if last_output and len(parents) > 1 and _shape(last_output) == _shape(output.path):
        steps, last_steps = output.path.split("/"), last_output.split("/")
        shared = next(depth for depth, step in enumerate(steps) if step != last_steps[depth])
        places = [files.folder(output.spark, "/".join(steps[:shared]) or "/")]
        for step in steps[shared:]:
            places = [child for place in places for child in _children(place) if _shape(child.name) == _shape(step)]
        yield from places


def _children(folder: Folder) -> list[Folder]:
    # A user may write to a folder, and not be allowed to list the one above.
    with suppress(Exception):
        return [folder / name for name in sorted(folder.entries())]
    return []


def _shape(path: str) -> str:
    return re.sub(r"\d+", "0", path)

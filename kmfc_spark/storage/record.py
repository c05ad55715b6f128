"""What run.json holds. Every version must read the records of all earlier ones, so keys are only ever added."""

from typing import Any, NotRequired, TypedDict

Json = dict[str, Any]


class SeriesRecord(TypedDict):
    id: str
    # Counts from 1.
    number: int
    # Tells whether the folder's key is still the one that the series began with.
    key_check: str


class InputRecord(TypedDict):
    nodes: int
    edges: int
    # What cleaning did, such as merged_node_rows and loops.
    counts: dict[str, int]
    dropped_columns: list[str]


class Record(TypedDict):
    """A run that passed the gate. It describes the input, so it is private."""

    run_id: str
    # The run id of the release that this one follows.
    previous: str | None
    series: SeriesRecord | None
    manifest: Json
    verdict: Json
    figures: Json
    input: InputRecord
    trial: bool
    # None for a trial.
    output: str | None
    # By step.
    seconds: dict[str, float]
    # Of the packages that made the run. Format 1 did not record them.
    versions: NotRequired[dict[str, str]]

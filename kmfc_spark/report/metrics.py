"""What metrics.json holds. docs/evaluation.md defines each measure."""

from typing import Literal, NotRequired, TypedDict

Side = Literal["source", "release"]
Test = Literal["singling out", "linkability", "inference"]
# Whether a conclusion from the release would be the one from the input.
Verdict = Literal["holds", "roughly", "misleads"]


class Compared(TypedDict):
    """An error is one standard error: 0 if exact, None for a bound. A value is None where nothing defines it."""

    source: float | None
    release: float | None
    source_error: float | None
    release_error: float | None
    method: str


class Answer(Compared):
    verdict: Verdict | None


class Shares(TypedDict):
    largest_gap: float
    verdict: Verdict


class TwoWay(TypedDict):
    release: float
    second_sample: float
    pairs: int
    verdict: Verdict


class Communities(TypedDict):
    agreement: float
    # The agreement of the input with itself, once people are shuffled within their clusters.
    perfect_copy: float
    verdict: Verdict


class Coefficient(TypedDict):
    term: str
    source: float
    release: float
    source_error: float
    release_error: float


class Regression(TypedDict):
    outcome: str
    coefficients: list[Coefficient]
    # The effects that are clear in the input, and how many of them the release shows too.
    clear: int
    kept: int
    # Effects that only the release shows, or that it reverses.
    false: int
    verdict: Verdict


class Correlations(TypedDict):
    mean_gap: float
    verdict: Verdict


class ListAnswers(TypedDict):
    shares: Shares
    length: Answer
    correlations: NotRequired[Correlations]
    overlap: NotRequired[Answer]


class Answers(TypedDict, total=False):
    lists: dict[str, ListAnswers]
    shares: dict[str, Shares]
    two_way: TwoWay
    regression: dict[str, Regression]
    homophily: dict[str, Answer]
    communities: Communities
    arcs: Answer
    reciprocity: Answer
    strong_component: Answer
    transitivity: Answer
    degree_assortativity: Answer
    deepest_core: Answer
    mean_core: Answer
    largest_component: Answer
    large_communities: Answer
    # By R0.
    epidemic: dict[str, Answer]


class Guesses(TypedDict):
    source: float
    release: float
    blind: float


class Attack(Compared):
    """Shares of attempts that succeed. `added` is what being in the release adds to `control`."""

    test: Test
    targets: int
    control: float | None
    added: float | None
    added_error: float | None
    worst_off: float | None
    alarming: bool
    column: NotRequired[str]
    by_column: NotRequired[dict[str, Guesses]]


class Control(TypedDict):
    """The run that holds people and edges out. `problem` says why there was none."""

    people: int
    held_out: int
    whole_input: bool
    problem: str | None


class RareValue(TypedDict):
    value: str
    people: int
    share: float
    # Of the value in its holders' clusters.
    mean_cluster_share: float
    worst_cluster_share: float
    # The holders whose cluster has the value for at least half of its nodes.
    in_half: int


class Exposure(TypedDict):
    """By how much a person's own value is commoner in their cluster than among everyone."""

    mean_gain: float
    worst_hundredth_gain: float
    largest_gain: float
    rare_values: list[RareValue]


class Combined(TypedDict):
    series: float | None
    one_release: float | None
    guesses: int


class Series(TypedDict):
    releases_attacked: int
    targets: int
    below_l: int
    fewest_common_values: int
    intersection: Combined
    difference: Combined


class Histogram(TypedDict):
    values: list[int]
    counts: list[int]


class Distribution(TypedDict):
    """People by category in `values`, or the quantiles at `shares`."""

    kind: str
    values: NotRequired[list[str]]
    shares: NotRequired[list[float]]
    source: list[float | str]
    release: list[float | str]


class Distributions(TypedDict):
    cluster_sizes: Histogram
    sensitive: dict[str, Distribution]
    degrees: NotRequired[dict[Side, Histogram]]


Loss = dict[str, float | dict[str, float] | None]


class Metrics(TypedDict):
    run_id: str
    loss: Loss
    attacks: dict[str, Attack]
    control: Control
    exposure: dict[str, Exposure]
    utility: dict[str, Answer]
    answers: Answers
    distributions: Distributions
    series: NotRequired[Series]

"""Proposes a kind and a role for each column, from its name and its counts. In doubt, a column is left out."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from kmfc_spark.input.cells.forms import PROBLEMS, Form
from kmfc_spark.input.column_profiles import ColumnProfile
from kmfc_spark.job.names import SyntheticKind, release_clashes, sounds_like_id, words_of
from kmfc_spark.job.settings import Kind

_IDENTIFYING_WORDS = {
    *("name", "firstname", "lastname", "fullname", "surname", "nickname", "username", "login", "handle"),
    *("email", "mail", "phone", "telephone", "tel", "mobile", "fax", "address", "street", "url", "website"),
    *("ssn", "passport", "licence", "license", "iban", "card", "ip", "imei", "password", "token"),
    *("lat", "lon", "lng", "latitude", "longitude"),
}
_IDENTIFYING_SHAPES = ("email", "web address", "phone", "ip address")
_SENSITIVE_WORDS = {
    *("diagnosis", "disease", "condition", "illness", "health", "medication", "treatment", "disability", "hiv"),
    *("salary", "income", "wage", "debt", "religion", "political", "politics", "party", "orientation", "conviction"),
}
_CODE_WORDS = {
    *("zip", "zipcode", "postcode", "postal", "code", "type", "category", "status", "department", "school"),
    *("gender", "sex", "race", "ethnicity", "region", "country", "state"),
}
_QUANTITY_WORDS = {
    *("age", "year", "years", "days", "hours", "height", "weight", "size", "count", "num", "number", "total"),
    *("score", "rating", "amount", "salary", "income", "wage", "debt", "children"),
}
# Those that an outsider is likeliest to know are the last to become synthetic.
_WELL_KNOWN_WORDS = _CODE_WORDS | {"age", "born", "birth", "dob", "town", "city", "marital", "education", "occupation"}
# Unlike NA, which is Namibia, these are no category's name.
_NEVER_VALUES = ("?", "n/a", "#n/a")

_FREE_TEXT_LENGTH = 60
# With fewer values than this, that most differ says nothing: there are a hundred ages.
_FEW_VALUES = {"categorical": 5, "numeric": 150}
# Whole numbers are codes if there are at most so many, each held by several people.
_MOST_CODES = 50
_HOLDERS_OF_A_CODE = 4
# A published set has at most this many values, and with more to choose from few people in a cluster agree.
_MOST_CATEGORIES = 64
# Each quasi-identifier coarsens the others, and past this many most ranges and sets tell little.
_MOST_QUASI_IDENTIFIERS = 8
_PEOPLE_WORDS = {
    *("friend", "follower", "following", "follow", "contact", "neighbor", "neighbour", "mention", "recipient"),
    *("children", "parent", "relative", "colleague", "connection", "link", "people", "author", "coauthor"),
}


class Proposal(NamedTuple):
    name: str
    kind: SyntheticKind
    role: Literal["quasi-identifier", "sensitive", "synthetic", "left out"]
    reason: str
    # Words that this reading takes for missing values.
    missing: Sequence[str] = ()


def id_candidates(profiles: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """The columns that could be the id, the likeliest first."""

    def is_unique_label(profile: ColumnProfile) -> bool:
        is_label = _kind(profile)[0] == "categorical" or profile.shapes.get("whole") == profile.rows
        return profile.distinct == profile.rows and is_label and not words_of(profile.name) & _QUANTITY_WORDS

    # A repeated row does not disqualify an id, but `team_id` is none.
    usable = [p for p in profiles if p.distinct * 2 > p.rows and (sounds_like_id(p.name) or is_unique_label(p))]
    return sorted(usable, key=lambda profile: (not sounds_like_id(profile.name), not profile.name, -profile.distinct))


def propose(profiles: Sequence[ColumnProfile], chosen: Collection[int]) -> list[Proposal]:
    """`chosen` has the positions of the columns that the user calls sensitive."""
    uses = Counter(profile.name.strip().lower() for profile in profiles)
    # The names that other columns may take in the release.
    taken = {f"{name}_{end}" for name in uses for end in ("min", "max", "synthetic")}
    proposals = []
    for profile in profiles:
        proposal = _propose(profile, profile.pick in chosen)
        listed = {proposal.name: proposal.kind}
        roles = ({}, listed) if proposal.role == "sensitive" else (listed, {})
        own_name = proposal.name.lower()
        if not own_name or uses[own_name] > 1:
            proposal = proposal._replace(role="left out", reason="it needs a name of its own")
        elif release_clashes(*roles, {}) or (own_name in taken and (roles[1] or proposal.kind == "categorical")):
            proposal = proposal._replace(role="left out", reason="the release uses this name: rename it")
        proposals.append(proposal)
    return _narrowed(proposals)


def _narrowed(proposals: Sequence[Proposal]) -> list[Proposal]:
    names = [proposal.name for proposal in proposals if proposal.role == "quasi-identifier"]
    others = set(sorted(names, key=lambda name: not words_of(name) & _WELL_KNOWN_WORDS)[_MOST_QUASI_IDENTIFIERS:])
    return [
        each._replace(role="synthetic", reason=f"{each.reason}; the table is wide") if each.name in others else each
        for each in proposals
    ]


def _propose(profile: ColumnProfile, is_chosen: bool) -> Proposal:
    name = profile.name.strip()
    if profile.is_array or (_is_delimited(profile) and not is_chosen):
        return _propose_list(profile)
    if not profile.is_plain:
        return Proposal(name, "categorical", "left out", "it is not text, numbers or dates")
    kind, missing, obstacle = _kind(profile)
    values = f"{profile.distinct:,} value{'s' * (profile.distinct != 1)}"
    if profile.known < profile.rows:
        values += f", {1 - profile.known / profile.rows:.1%} missing"
    if is_chosen:
        return Proposal(name, kind, "sensitive", f"{values}; {obstacle}" if obstacle else values, missing)
    if reason := _why_identifying(profile, kind) or obstacle:
        return Proposal(name, kind, "left out", reason)
    if words_of(name) & _SENSITIVE_WORDS:
        return Proposal(name, kind, "sensitive", f"its name sounds sensitive; {values}", missing)
    if (kind == "categorical" and profile.distinct > _MOST_CATEGORIES) or _mostly_differs(profile, kind):
        return Proposal(name, kind, "synthetic", f"{values}: too many for people to share", missing)
    return Proposal(name, kind, "quasi-identifier", values, missing)


def _is_delimited(profile: ColumnProfile) -> bool:
    is_contact = any(profile.shapes.get(shape) for shape in ("email", "web address", "phone"))
    return profile.shapes.get("list", 0) * 4 > profile.known and not is_contact and _kind(profile)[0] == "categorical"


def _propose_list(profile: ColumnProfile) -> Proposal:
    """An item that k people hold is published as it is, so a list of people must not pass for one of things."""
    name, words = profile.name.strip(), words_of(profile.name)
    words |= {word.removesuffix(ending) for word in words for ending in ("s", "es")}
    if words & (_IDENTIFYING_WORDS | _PEOPLE_WORDS) or any(map(sounds_like_id, words)):
        return Proposal(name, "list", "left out", "a list, but its items may be people, and would be named")
    return Proposal(name, "list", "synthetic", "a list: items that k people hold are named, so they must not be people")


def _kind(profile: ColumnProfile) -> tuple[Kind, Sequence[str], str]:
    """The kind, the words that must count as missing, and what else stands in the way of reading the column so."""
    if profile.shapes.get("too long"):
        return "categorical", (), "it has values past the limit on length"
    values = profile.known - profile.placeholder_cells
    kinds: tuple[Kind, ...] = ("date", "numeric") if values else ()
    for kind in kinds:
        unreadable, ambiguous = profile.readings[kind]
        unreadable -= profile.placeholder_cells
        if unreadable * 10 > values:
            continue
        if kind == "numeric" and _is_code(profile):
            return "categorical", profile.placeholders, ""
        if not unreadable and not ambiguous:
            return kind, profile.placeholders, ""
        forms = (Form.NO_DATE, Form.TWO_DATES) if kind == "date" else (Form.NO_NUMBER, Form.TWO_NUMBERS)
        count, (what, advice) = unreadable or ambiguous, PROBLEMS[forms[not unreadable]]
        return kind, (), f"{count:,} value{'s' * (count > 1)} {what}. {advice}"
    return "categorical", [word for word in profile.placeholders if word.lower() in _NEVER_VALUES], ""


def _is_code(profile: ColumnProfile) -> bool:
    words = words_of(profile.name)
    if profile.shapes["leading zero"] or words & _CODE_WORDS or profile.distinct <= 2:
        return True
    is_whole = profile.shapes["whole"] + profile.placeholder_cells == profile.known
    is_few = profile.distinct <= min(_MOST_CODES, profile.known / _HOLDERS_OF_A_CODE)
    return is_whole and is_few and not words & _QUANTITY_WORDS


def _mostly_differs(profile: ColumnProfile, kind: Kind) -> bool:
    return kind != "date" and profile.distinct > max(profile.known / 2, _FEW_VALUES[kind])


def _why_identifying(profile: ColumnProfile, kind: Kind) -> str:
    if not profile.known:
        return "it is empty"
    if profile.distinct == 1 and profile.known == profile.rows:
        return "everyone has the same value"
    for shape in _IDENTIFYING_SHAPES:
        if profile.shapes[shape] * (profile.known if shape == "email" else 10) >= profile.known:
            return f"it holds what looks like {'an' if shape[0] in 'ei' else 'a'} {shape}"
    is_named_so = sounds_like_id(profile.name) or words_of(profile.name) & _IDENTIFYING_WORDS
    if is_named_so and profile.distinct > min(2, profile.known - 1):
        return "its name is that of a direct identifier"
    if profile.characters > _FREE_TEXT_LENGTH * profile.known:
        return "it looks like free text"
    is_serial = profile.distinct == profile.shapes["whole"] and not words_of(profile.name) & _QUANTITY_WORDS
    if _mostly_differs(profile, kind) and (kind == "categorical" or is_serial):
        return f"{profile.distinct:,} different values in {profile.known:,}: one would point at a person"
    return ""

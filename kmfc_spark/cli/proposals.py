"""Proposes a kind and a role for each column, from its name and its counts. In doubt, a column is left out."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from kmfc_spark.input.column_profiles import ColumnProfile
from kmfc_spark.input.text.layout import END_NAMES
from kmfc_spark.job.names import fold, release_clashes
from kmfc_spark.job.settings import Kind

_ID_WORDS = {"id", "uid", "uuid", "guid", "userid", "nodeid", "key"}
_ID_NAMES = {"node", "user", "person", "member", "vertex"}
_IDENTIFYING_WORDS = _ID_WORDS | {
    *("name", "firstname", "lastname", "fullname", "surname", "nickname", "username", "login", "handle"),
    *("email", "mail", "phone", "telephone", "tel", "mobile", "fax", "address", "street", "url", "website"),
    *("ssn", "passport", "licence", "license", "iban", "card", "ip", "imei", "password", "token"),
    *("lat", "lon", "lng", "latitude", "longitude"),
}
_SENSITIVE_WORDS = {
    *("diagnosis", "disease", "condition", "illness", "health", "medication", "treatment", "disability", "hiv"),
    *("salary", "income", "wage", "debt", "religion", "political", "politics", "party", "orientation", "conviction"),
}
_CODE_WORDS = {
    *("zip", "zipcode", "postcode", "postal", "code", "type", "category", "status"),
    *("gender", "sex", "race", "ethnicity", "region", "country", "state"),
}
_WEIGHT_WORDS = {"weight", "count", "score", "rating", "strength", "amount", "messages"}
_FREE_TEXT_LENGTH = 60
# With fewer values than this, that most differ says nothing: there are a hundred ages.
_FEW_VALUES = {"categorical": 5, "numeric": 150}


class Proposal(NamedTuple):
    name: str
    kind: Kind
    role: Literal["quasi-identifier", "sensitive", "left out"]
    reason: str
    # Words that this reading takes for missing values.
    missing: Sequence[str] = ()


def id_candidates(profiles: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """The columns that could be the id, the likeliest first."""

    def is_named_so(profile: ColumnProfile) -> bool:
        return bool(_words(profile.name) & _ID_WORDS) or fold(profile.name) in _ID_NAMES

    usable = [
        profile
        for profile in profiles
        if profile.name.strip()
        and "edge end" in profile.problems
        and (is_named_so(profile) or (profile.distinct == profile.rows and not profile.problems["edge end"]))
        # A repeated row does not disqualify an id, but `team_id` is none.
        and profile.distinct * 2 > profile.rows
    ]
    return sorted(usable, key=lambda profile: (not is_named_so(profile), -profile.distinct))


def edge_ends(columns: Sequence[str]) -> list[str]:
    """The two columns that are named like an edge's ends, or else the first two that may be."""
    by_fold = {fold(name).removesuffix("id"): name for name in columns}
    for pair in END_NAMES:
        if all(end.removesuffix("id") in by_fold for end in pair):
            return [by_fold[end.removesuffix("id")] for end in pair]
    others = _WEIGHT_WORDS | {"date", "time", "timestamp", "type"}
    return [name for name in columns if name and fold(name) != "id" and not _words(name) & others][:2]


def weight_among(columns: Sequence[str]) -> str | None:
    return next((name for name in columns if _words(name) & _WEIGHT_WORDS), None)


def propose(profiles: Sequence[ColumnProfile], chosen: Collection[int], l: int) -> list[Proposal]:
    """`chosen` has the positions of the columns that the user calls sensitive."""
    uses = Counter(profile.name.strip().lower() for profile in profiles)
    # A range adds two names to the release, which no other column may have.
    ranges = {f"{name}_{end}" for name in uses for end in ("min", "max")}
    proposals = []
    for profile in profiles:
        proposal = _propose(profile, profile.pick in chosen, l)
        listed = {proposal.name: proposal.kind}
        roles = ({}, listed) if proposal.role == "sensitive" else (listed, {})
        own_name = proposal.name.lower()
        if not own_name or uses[own_name] > 1:
            proposal = proposal._replace(role="left out", reason="it needs a name of its own")
        elif release_clashes(*roles, {}) or (own_name in ranges and (roles[1] or proposal.kind == "categorical")):
            proposal = proposal._replace(role="left out", reason="the release uses this name: rename it")
        proposals.append(proposal)
    return proposals


def _propose(profile: ColumnProfile, is_chosen: bool, l: int) -> Proposal:
    name = profile.name.strip()
    if "categorical" not in profile.problems:
        return Proposal(name, "categorical", "left out", "it is not text, numbers or dates")
    kind, missing, obstacle = _kind(profile)
    values = f"{profile.distinct:,} value{'s' * (profile.distinct != 1)}"
    if profile.known < profile.rows:
        values += f", {1 - profile.known / profile.rows:.1%} missing"
    too_few = profile.distinct - len(missing) < l
    if is_chosen:
        caveat = obstacle or (f"too few for l = {l}" if too_few else "")
        return Proposal(name, kind, "sensitive", f"{values}; {caveat}" if caveat else values, missing)
    if reason := _why_identifying(profile, kind) or obstacle:
        return Proposal(name, kind, "left out", reason)
    if not _words(name) & _SENSITIVE_WORDS:
        return Proposal(name, kind, "quasi-identifier", values, missing)
    if too_few:
        return Proposal(name, kind, "left out", f"its name sounds sensitive, but l = {l} needs more than its {values}")
    return Proposal(name, kind, "sensitive", f"its name sounds sensitive; {values}", missing)


def _kind(profile: ColumnProfile) -> tuple[Kind, Sequence[str], str]:
    """The kind, the words that must count as missing, and what else stands in the way of reading the column so."""
    if profile.problems["categorical"]:
        return "categorical", (), "it has values past the limit on length"
    is_code = profile.shapes.get("leading zero") or _words(profile.name) & _CODE_WORDS or profile.distinct <= 2
    kinds: tuple[Kind, ...] = ("date",) if is_code else ("date", "numeric")
    for kind in kinds:
        if kind not in profile.problems or profile.known == profile.placeholder_cells:
            continue
        problems, failures = profile.problems[kind], profile.failures[kind]
        if not problems:
            return kind, (), ""
        if failures and failures == profile.placeholder_cells and len(problems) == 1:
            return kind, profile.placeholders, ""
        if (failures - profile.placeholder_cells) * 10 <= profile.known - profile.placeholder_cells:
            return kind, (), problems[-1].rpartition(f"`{profile.name}`: ")[2]
    return "categorical", (), ""


def _why_identifying(profile: ColumnProfile, kind: Kind) -> str:
    if not profile.known:
        return "it is empty"
    for shape, count in profile.shapes.items():
        if shape != "leading zero" and count and (shape == "email" or count * 10 > profile.known):
            return f"it holds what looks like {'an' if shape[0] in 'ei' else 'a'} {shape}"
    if _words(profile.name) & _IDENTIFYING_WORDS and profile.distinct > min(2, profile.known - 1):
        return "its name is that of a direct identifier"
    if profile.characters > _FREE_TEXT_LENGTH * profile.known:
        return "it looks like free text"
    if kind != "date" and profile.distinct > max(profile.known / 2, _FEW_VALUES[kind]):
        return f"{profile.distinct:,} different values in {profile.known:,}: one would point at a person"
    return ""


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)} | {fold(name)}

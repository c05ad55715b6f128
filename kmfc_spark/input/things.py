"""Tells a table of people and things, such as ratings of films, from a table of edges between people."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kmfc_spark.input.text.layout import named_ends
from kmfc_spark.job.names import words_of

_PEOPLE = {
    *("user", "userid", "uid", "person", "member", "customer", "client", "patient", "student", "employee", "author"),
    *("reader", "viewer", "listener", "buyer", "reviewer", "visitor", "friend", "owner", "seller", "follower"),
    *("doctor", "teacher", "manager", "parent", "child", "caller", "callee", "sender", "recipient", "payer", "payee"),
}
_THINGS = {
    *("item", "itemid", "product", "sku", "film", "movie", "movieid", "book", "isbn", "song", "track", "album"),
    *("genre", "tag", "hashtag", "diagnosis", "drug", "course", "game", "page", "article", "video", "venue", "club"),
}
# With fewer values or loops than this, a pattern may be chance.
_FEWEST = 10


class Things(NamedTuple):
    person: int  # which of the two columns holds the people
    reason: str
    # Some things have a person's id, so that a graph would make one node of the two.
    share_ids: bool

    def advice(self, names: Sequence[str]) -> str:
        return (
            f"`{names[0]}` and `{names[1]}` seem to be people and things, not the ends of edges: {self.reason}. "
            f'Publish them as a list: in place of [edges] write [lists.NAME], with person = "{names[self.person]}" '
            f'and item = "{names[1 - self.person]}".'
        )


def person_by_name(names: Sequence[str]) -> int | None:
    """Which of two columns is named like people, if the other is named like things."""
    words = [words_of(name) for name in names]
    found = (side for side in (0, 1) if words[side] & _PEOPLE and words[1 - side] & _THINGS)
    return next((side for side in found if not words[1 - side] & _PEOPLE), None)


def find_things(pairs: DataFrame, names: Sequence[str]) -> Things | None:
    """`pairs` has `src` and `dst`. None where they may well be the ends of edges."""
    ends = pairs.selectExpr("posexplode(array(src, dst)) AS (side, id)", "src = dst AS is_loop").where("id IS NOT NULL")
    sums = {"sent": "side = 0", "got": "side = 1", "loops": "side = 0 AND is_loop"}
    ids = ends.groupBy("id").agg(*(F.expr(f"count_if({test})").alias(name) for name, test in sums.items()))
    sources, targets, shared, loops, by_chance = ids.selectExpr(
        "count_if(sent > 0)",
        "count_if(got > 0)",
        "count_if(sent > 0 AND got > 0)",
        "sum(loops)",
        "sum(double(sent) * got) / greatest(sum(sent), 1)",
    ).collect()[0]
    if (person := person_by_name(names)) is not None:
        return Things(person, "they are named so", shared > 0)
    # Doctors and their patients have no id in common either, and a list would publish ids by name.
    are_people = named_ends(names) or all(words_of(name) & _PEOPLE for name in names)
    if not shared and min(sources, targets) >= _FEWEST and not are_people:
        return Things(0, "they have no value in common", False)
    # A graph has no loops, or far more than chance. Person 242 has rated film 242 as often as any other.
    if shared < 0.8 * max(sources, targets) and by_chance >= _FEWEST and 0.4 <= loops / by_chance <= 2.5:
        return Things(0, "their values agree in a row only as often as two separate numberings would", True)
    return None

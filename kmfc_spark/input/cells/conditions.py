"""Applies a job's `where`: on typed columns, and so that no cell can make Spark fail and quote it in its logs.

Left to itself, Spark compares text with text letter by letter, so that 9 passes 18 and 31/01/2019 follows 2020-01-01.
So a column of text that the condition uses as a number, a date or a truth value is first read as a listed one is.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack

import sqlglot
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType
from sqlglot import exp

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells.fields import Role, field_for, typed
from kmfc_spark.input.cells.forms import Form
from kmfc_spark.input.cells.survey import settle
from kmfc_spark.input.source import Source, quoted
from kmfc_spark.job.names import matching

_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.Greatest, exp.Least)
_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.In)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg)
# What cannot fail on a typed column.
_HARMLESS = (*_ORDERINGS, *_EQUALITIES, exp.And, exp.Or, exp.Not, exp.Paren, exp.Is, exp.Identifier)
_ISO_LITERAL = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?")
# By the type that Spark would cast a text to.
_ROLES: Mapping[str, Role] = {
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint", "float", "double", "decimal"), "numeric"),
    **dict.fromkeys(("date", "timestamp", "timestamp_ntz"), "date"),
    "boolean": "boolean",
}


class Condition:
    """`kinds` has the kind that the job gives each listed column, by its place in the source."""

    def __init__(self, source: Source, kinds: Mapping[int, Role]) -> None:
        self._source, self._kinds = source, kinds
        # The line break ends a comment.
        self._sql = f"({source.table.where}\n)"
        try:
            self._tree = sqlglot.condition(self._sql, dialect="spark").unnest()
        except (sqlglot.errors.SqlglotError, RecursionError):
            raise JobError(f"The `where` of {source.label} is not a Spark SQL condition.") from None
        names = sorted({_name(column) for column in self._tree.find_all(exp.Column)})
        # The places of the columns that it reads, by the names that it has for them.
        self.picks = {
            name: at[0] for name, at in zip(names, matching(names, source.columns), strict=True) if len(at) == 1
        }
        self._texts = {name for name, pick in self.picks.items() if source.types[pick] == StringType()}

    def kept(self, picks: Sequence[int], located: bool, cleanup: ExitStack) -> DataFrame:
        """As `Source.rows`. A text file's other records stay, marked, so that every line is counted."""
        rows, own = self._with_names(picks, located)
        roles = self._roles(rows)
        if roles:
            rows = self._converted(self._narrowed(rows, self.picks.keys() - roles), roles, cleanup)
        self._refuse_text_order(rows, roles)
        if not roles and all(map(_is_harmless, self._parts())):
            return self._keep(rows, self._sql).selectExpr(*own)
        # try_to_binary gives null for any error in its argument. Inside a branch that cannot be foreseen, no part of
        # the condition is moved out of it by the optimizer.
        outcome = f"string(try_to_binary(string(coalesce({self._sql}, false)), 'utf-8'))"
        guarded = f"if(spark_partition_id() >= 0 and `kmfc fault` = 0, {outcome}, 'true')"
        rows.where(self._sql).schema  # noqa: B018 - fails plainly for what is no condition
        rows = self._narrowed(rows, self.picks).withColumn("kmfc outcome", F.expr(guarded))
        rows = rows.withColumn("kmfc fault", F.expr(f"if(`kmfc outcome` is null, {Form.FAILS_WHERE}, `kmfc fault`)"))
        return self._keep(rows, "`kmfc outcome` is distinct from 'false'").selectExpr(*own)

    def narrowed_by(self, names: Collection[str], picks: Sequence[int]) -> DataFrame:
        """The located rows, but for those that are left out by what it plainly says of these columns alone."""
        rows, own = self._with_names(picks, True)
        return self._narrowed(rows, {name.lower() for name in names} - self._roles(rows).keys()).selectExpr(*own)

    def _with_names(self, picks: Sequence[int], located: bool) -> tuple[DataFrame, list[str]]:
        """The rows with its columns under its names, and the SQL that gives the others their own names back."""
        rows = self._source.rows([*picks, *self.picks.values()], located=located)
        borrowed = slice(len(picks), len(picks) + len(self.picks))
        # No name that `where` can spell by accident.
        names = [f"kmfc {name}" for name in rows.columns]
        names[borrowed] = self.picks
        own = [f"`kmfc {name}` as {name}" for name in rows.columns if f"kmfc {name}" in names]
        return rows.toDF(*names), own

    def _parts(self) -> list[exp.Expr]:
        return list(self._tree.flatten()) if isinstance(self._tree, exp.And) else [self._tree]

    def _narrowed(self, rows: DataFrame, ready: Collection[str]) -> DataFrame:
        """Spark skips files and folders only by parts of the condition that it sees unguarded."""
        for part in filter(_is_harmless, self._parts()):
            if all(_name(column) in ready for column in part.find_all(exp.Column)):
                rows = self._keep(rows, part.sql("spark", comments=False))
        return rows

    def _keep(self, rows: DataFrame, test: str) -> DataFrame:
        if not self._source.is_text:
            return rows.where(test)
        marked = f"case when `kmfc fault` > 0 then `kmfc fault` when {test} then 0 else {Form.OUTSIDE_WHERE} end"
        return rows.withColumn("kmfc fault", F.expr(marked))

    def _roles(self, rows: DataFrame) -> dict[str, Role]:
        """What each column of text is used as, where that is not text."""
        uses: defaultdict[str, set[Role]] = defaultdict(set)
        for name, target in self._casts(rows, {}):
            uses[name].add(_ROLES.get(target, "categorical"))
        for column in self._tree.find_all(exp.Column):
            if not column.table and _name(column) in self._texts:
                uses[_name(column)].update(self._shown_roles(column, uses))
        roles = {name: min(found - {"categorical"}) for name, found in uses.items() if found - {"categorical"}}
        roles = {name: role for name, role in roles.items() if name in self._texts}
        numbers = {name: "double" for name, role in roles.items() if role != "date"}
        mixed = {name for name in roles if len(uses[name]) > 1}
        mixed |= (
            {name for name, target in self._casts(rows, numbers, "string") if name in numbers} if numbers else set()
        )
        if mixed:
            raise JobError(
                f"The `where` of {self._source.label} uses `{min(mixed)}` as two kinds of thing, such as text and a "
                "number. Write numbers without quotes, and list words for a missing value in `missing`."
            )
        return roles

    def _casts(
        self, rows: DataFrame, types: Mapping[str, str], targets: str = r"(?!string)\w+"
    ) -> list[tuple[str, str]]:
        """The columns that Spark's analyzer would cast, each with the type."""
        declared = {name: types.get(name, rows.schema[name].dataType.simpleString()) for name in self.picks}
        row = ", ".join(f"cast(null as {declared[name]}) as {quoted(name)}" for name in declared) or "1"
        plan = rows.sparkSession.sql(f"EXPLAIN EXTENDED SELECT 1 FROM (SELECT {row}) WHERE {self._sql}").collect()[0][0]
        pattern = r"(?<!try_)cast\({}#\d+L? as ({})"
        return [
            (name, found)
            for name in declared
            for found in re.findall(pattern.format(re.escape(name), targets), plan, re.I)
        ]

    def _shown_roles(self, column: exp.Column, uses: Mapping[str, set[Role]]) -> Iterator[Role]:
        """The roles that a column takes from what it is compared with, for which Spark makes no cast."""
        parent = column.parent
        while isinstance(parent, exp.Paren):
            parent = parent.parent
        if isinstance(parent, _ARITHMETIC) and not uses.get(_name(column)):
            yield "numeric"
        if not isinstance(parent, (*_ORDERINGS, *_EQUALITIES, exp.Coalesce)):
            return
        listed = self._kinds.get(self.picks[_name(column)])
        # Equality with a stored text is left as it is, so that a table's other partitions are never read.
        is_read = self._source.is_text or listed == "date" or not isinstance(parent, _EQUALITIES)
        for other in (operand for operand in _operands(parent) if operand is not column):
            if other.is_number:
                yield "numeric"
            elif other.is_string:
                yield "date" if is_read and _ISO_LITERAL.fullmatch(other.name) else "categorical"
            elif isinstance(other, exp.Column) and _name(other) in self.picks:
                kinds = [listed, self._kinds.get(self.picks[_name(other)]), *uses.get(_name(other), ())]
                yield from (kind for kind in kinds if kind == "numeric" or kind == "date")

    def _converted(self, rows: DataFrame, roles: Mapping[str, Role], cleanup: ExitStack) -> DataFrame:
        """A date stays text, in ISO's form, which sorts rightly and which every function takes."""
        plain = {name: f"c{slot}" for slot, name in enumerate(rows.columns)}
        own = {name: name.removeprefix("kmfc ") for name in ("kmfc fault", "kmfc file", "kmfc line") if name in plain}
        names = plain | own
        fields = [field_for(self._source, self.picks[name], names[name], name, role) for name, role in roles.items()]
        found = settle(rows.toDF(*names.values()), list(filter(None, fields)), self._source, cleanup)
        for field, forms in zip(found.fields, found.columns, strict=True):
            cell = field.cell()
            as_date = f"coalesce(if(length({cell}) > 10, string(try_cast({cell} as timestamp)), null), {cell})"
            names[field.name] = as_date if field.role == "date" else typed(field, forms)
        return found.rows.selectExpr(*(f"{sql} as {quoted(name)}" for name, sql in names.items()))

    def _refuse_text_order(self, rows: DataFrame, roles: Mapping[str, Role]) -> None:
        """Texts may be put in order only where the condition shows that it means their letters."""
        for ordering in self._tree.find_all(*_ORDERINGS):
            operands = _operands(ordering)
            is_date = [
                roles.get(_name(o)) == "date"
                if isinstance(o, exp.Column)
                else o.is_string and _ISO_LITERAL.fullmatch(o.name)
                for o in operands
            ]
            is_meant = any(isinstance(o, exp.Cast) or (o.is_string and not o.name[:1].isdigit()) for o in operands)
            if all(is_date) or is_meant or ordering.find_ancestor(exp.Subquery, exp.Lambda):
                continue
            if all(name == "string" for _, name in rows.selectExpr(*(o.sql("spark") for o in operands)).dtypes):
                raise JobError(
                    f"The `where` of {self._source.label} would compare letter by letter in "
                    f"{ordering.sql('spark', comments=False)}. Write a number without quotes and a date as "
                    "'2020-01-31', or cast one side to double, date or string."
                )


def _name(column: exp.Column) -> str:
    return column.parts[0].name.lower()


def _operands(node: exp.Expr) -> list[exp.Expr]:
    return [operand.unnest() for operand in node.iter_expressions()]


def _is_harmless(node: exp.Expr) -> bool:
    if isinstance(node, exp.Column):
        return not node.table
    if not node.find(exp.Column, exp.Subquery, exp.Anonymous, exp.Rand, exp.Uuid, exp.Randn):
        return True
    return isinstance(node, _HARMLESS) and all(map(_is_harmless, node.iter_expressions()))

"""What a region's graph lacks, and the prices that follow from it.

A price rises with the lack until it reaches a ceiling, so that a goal which cannot be met does not crowd out the
others. The unit is about the worth of an ordinary edge.
"""

from typing import NamedTuple

from kmfc_spark.arrays.compiled import Array, fused, hot, kernel

# Columns of a table of accounts. The price is CEILING * (LACK * URGENCY, cut to [-1, 1]).
LACK, URGENCY, CEILING, PRICE = range(4)


class TriangleAccounts(NamedTuple):
    """An account of triangles for each degree band, and one of clustering coefficients for each community."""

    table: Array
    bands: Array  # by node: its band's account
    communities: Array  # by node: its community's account
    shares: Array  # by node: what a triangle adds to its coefficient


class MixingAccounts(NamedTuple):
    """Sums over edges. The first accounts count each column's edges between equal cells, and the next one adds up the
    product of the two ends' `scores`, which is the degree assortativity. Then comes one for each pair of cells.
    """

    table: Array
    cells: Array  # (nodes, columns)
    scores: Array  # by node: its degree, in standard deviations from the mean over all edge ends
    firsts: Array  # by column: the account of its cells 0 and 0
    widths: Array


@fused
def _reprice(table: Array, account: int) -> None:
    table[account, PRICE] = table[account, CEILING] * min(max(table[account, LACK] * table[account, URGENCY], -1), 1)


@fused
def triangle_price(accounts: TriangleAccounts, node: int) -> float:
    table = accounts.table
    return table[accounts.bands[node], PRICE] + table[accounts.communities[node], PRICE] * accounts.shares[node]


@fused
def _cost(strain: float) -> float:
    """The integral of a price, in units of its ceiling (Huber's loss)."""
    return strain * strain / 2 if abs(strain) < 1 else abs(strain) - 0.5


@fused
def overshoot(accounts: TriangleAccounts, node: int, rise: float) -> float:
    """What today's price overrates a rise in the coefficients of the node's community, as that moves the price.

    In a small community that is just right, any trade would otherwise look free.
    """
    table, account = accounts.table, accounts.communities[node]
    lack, urgency = table[account, LACK], table[account, URGENCY]
    saved = (_cost(lack * urgency) - _cost((lack - rise) * urgency)) * table[account, CEILING] / urgency
    return table[account, PRICE] * rise - saved


@fused
def book_triangles(accounts: TriangleAccounts, node: int, count: int) -> None:
    accounts.table[accounts.bands[node], LACK] -= count
    accounts.table[accounts.communities[node], LACK] -= count * accounts.shares[node]


@fused
def reprice_triangles(accounts: TriangleAccounts, node: int) -> None:
    _reprice(accounts.table, accounts.bands[node])
    _reprice(accounts.table, accounts.communities[node])


@fused
def _pair_account(accounts: MixingAccounts, column: int, one: int, other: int) -> int:
    return accounts.firsts[column] + min(one, other) * accounts.widths[column] + max(one, other)


@fused
def link_price(accounts: MixingAccounts, node: int, neighbour: int) -> float:
    price = accounts.table[len(accounts.widths), PRICE] * accounts.scores[node] * accounts.scores[neighbour]
    for column in range(len(accounts.widths)):
        one, other = accounts.cells[node, column], accounts.cells[neighbour, column]
        price += accounts.table[_pair_account(accounts, column, one, other), PRICE]
        price += accounts.table[column, PRICE] * (one == other)
    return price


@fused
def book_link(accounts: MixingAccounts, node: int, neighbour: int, count: int) -> None:
    accounts.table[len(accounts.widths), LACK] -= count * accounts.scores[node] * accounts.scores[neighbour]
    _reprice(accounts.table, len(accounts.widths))
    for column in range(len(accounts.widths)):
        one, other = accounts.cells[node, column], accounts.cells[neighbour, column]
        pair = _pair_account(accounts, column, one, other)
        accounts.table[pair, LACK] -= count
        accounts.table[column, LACK] -= count * (one == other)
        _reprice(accounts.table, pair)
        _reprice(accounts.table, column)


@kernel
def book_edges(accounts: MixingAccounts, edges: Array) -> None:
    """Take these edges off the lacks, and leave the prices as they are."""
    for edge in range(len(edges)):
        accounts.table[len(accounts.widths), LACK] -= accounts.scores[edges[edge, 0]] * accounts.scores[edges[edge, 1]]
        for column in range(len(accounts.widths)):
            one, other = accounts.cells[edges[edge, 0], column], accounts.cells[edges[edge, 1], column]
            accounts.table[_pair_account(accounts, column, one, other), LACK] -= 1
            accounts.table[column, LACK] -= one == other


@hot
def reprice_all(table: Array) -> None:
    for account in range(len(table)):
        _reprice(table, account)

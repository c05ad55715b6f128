"""The pack's prices meet the fixed ones, with random numbers that the pack has not been chosen for.

A small input gets a long annealing, of which a short trial foretells little. So there both run the whole search.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.clustering.members import Searched, mean_losses, search_tasks
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import Prices, fixed_prices
from kmfc_spark.clustering.traits import Traits
from kmfc_spark.clustering.wolves.price_pack import FoundPrices, for_last_trial
from kmfc_spark.clustering.wolves.sample import SampledBlock
from kmfc_spark.clustering.wolves.trials import try_prices, work_per_person
from kmfc_spark.spark.shards import Engine, Shards

# In usual annealing steps: some five seconds of one core, which is about 40,000 people.
_MOST_WORK_TO_REPEAT = 25e6


class Contest(NamedTuple):
    found: FoundPrices
    winner: Prices
    fixed_score: float
    winning_score: float
    on_everyone: bool  # or else on the sample


class _Standing(NamedTuple):
    penalty: int
    score: float


def _decide(found: FoundPrices, plan: Plan, fixed: _Standing, pack: _Standing, on_everyone: bool) -> Contest:
    winner = found.prices if pack < fixed else fixed_prices(plan.goal)
    return Contest(found, winner, fixed.score, min(fixed, pack).score, on_everyone)


def last_trial(engine: Engine, found: FoundPrices, sample: list[SampledBlock], plan: Plan, chance: Chance) -> Contest:
    rivals = [fixed_prices(plan.goal), found.prices]
    outcomes = try_prices(engine, rivals, sample, for_last_trial(plan), chance.given("last trial"))
    fixed, pack = (_Standing(own.penalty, plan.goal.score(own.losses)) for own in outcomes)
    return _decide(found, plan, fixed, pack, on_everyone=False)


def _standing(searched: Searched, plan: Plan) -> _Standing:
    losses = mean_losses(searched.reports, plan)
    return _Standing(sum(report.penalty for report in searched.reports), plan.goal.score(losses))


def search_by_the_better(
    tasks: Shards[list[Traits]], found: FoundPrices, sample: list[SampledBlock], plan: Plan, chance: Chance
) -> tuple[Searched, Contest]:
    search = partial(search_tasks, tasks, plan, chance)
    if plan.people * work_per_person(plan) > _MOST_WORK_TO_REPEAT:
        contest = last_trial(tasks.engine, found, sample, plan, chance)
        return search(contest.winner), contest
    # Side by side, as so few tasks leave a core idle.
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(search, found.prices)
        fixed, pack = search(fixed_prices(plan.goal)), running.result()
    contest = _decide(found, plan, _standing(fixed, plan), _standing(pack, plan), on_everyone=True)
    kept, dropped = (pack, fixed) if contest.winner is found.prices else (fixed, pack)
    dropped.members.free()
    return kept, contest

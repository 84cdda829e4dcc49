"""A short round trip that takes one choice from each set: the generalised travelling salesman problem.

Large-neighbourhood search (a few stops are taken out and put back where, and as whichever choice, they cost least)
alternates with 2-opt on the order and dynamic programming on the choices.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from fruit_core.arrays import Array

Cost = Callable[[Array, Array], Array]
"""The symmetric costs (a, b) of going between rows (a, d) and rows (b, d)."""

_ROUNDS, _MOST_TRIALS, _MOST_REMOVED = 4, 300, 12
_BLOCK, _MOST_UNTANGLED = 32, 200


def short_tour(sets: Sequence[Array], cost: Cost, seed: int = 0) -> tuple[list[int], Array]:
    """The order of the sets, from the first and back to it, and the row taken from each, in that order."""
    rng = np.random.default_rng(seed)
    order, stops = [0], sets[0][:1]
    for index in range(1, len(sets)):
        order, stops = _inserted(order, stops, index, sets[index], cost)
    for _ in range(_ROUNDS):
        order, stops = _untangled(order, best_choices([sets[index] for index in order], cost), cost)
        best = current = order, stops, _length(stops, cost)
        trials = min(_MOST_TRIALS, 3 * len(sets))
        for trial in range(trials):
            order, stops = _rebuilt(*current[:2], sets, cost, rng)
            length = _length(stops, cost)
            # Annealing: a slightly longer tour is accepted at first.
            if length < current[2] + rng.exponential(0.3 * best[2] / len(sets) * (1 - trial / trials)):
                current = order, stops, length
                best = min(best, current, key=lambda tour: tour[2])
        order = best[0]
    return order, best_choices([sets[index] for index in order], cost)


def best_choices(sets: Sequence[Array], cost: Cost) -> Array:
    """The rows that make the cheapest round trip in this order, from the first set's first row."""
    layers = [sets[0][:1], *sets[1:], sets[0][:1]]
    totals, parents = np.zeros(1), []
    for before, after in pairwise(layers):
        through = totals[:, None] + cost(before, after)
        parents.append(through.argmin(0))
        totals = through.min(0)
    choice, rows = 0, []
    for layer, parent in zip(layers[-2::-1], parents[::-1], strict=True):
        choice = parent[choice]
        rows.append(layer[choice])
    return np.array(rows[::-1])


def _legs(stops: Array, cost: Cost) -> Array:
    """In blocks, since `cost` gives every pair and only the diagonal is wanted."""
    following, blocks = np.roll(stops, -1, axis=0), (slice(n, n + _BLOCK) for n in range(0, len(stops), _BLOCK))
    return np.concatenate([np.diagonal(cost(stops[block], following[block])) for block in blocks])


def _length(stops: Array, cost: Cost) -> float:
    return float(_legs(stops, cost).sum())


def _inserted(order: list[int], stops: Array, index: int, choices: Array, cost: Cost) -> tuple[list[int], Array]:
    reach = cost(stops, choices)
    detours = reach + np.roll(reach, -1, axis=0) - _legs(stops, cost)[:, None]
    leg, choice = divmod(int(detours.argmin()), len(choices))
    return [*order[: leg + 1], index, *order[leg + 1 :]], np.insert(stops, leg + 1, choices[choice], axis=0)


def _rebuilt(
    order: list[int], stops: Array, sets: Sequence[Array], cost: Cost, rng: np.random.Generator
) -> tuple[list[int], Array]:
    """Without a stretch of the tour, or the stops nearest to one, which are then put back in random order."""
    pivot, places = rng.integers(1, len(order)), np.arange(1, len(order))
    nearness = np.abs(places - pivot) if rng.random() < 0.5 else cost(stops[[pivot]], stops[1:])[0]
    removed = rng.permutation(places[nearness.argsort(kind="stable")[: rng.integers(1, _MOST_REMOVED + 1)]])
    indices = [order[place] for place in removed]
    order, stops = [index for index in order if index not in indices], np.delete(stops, removed, axis=0)
    for index in indices:
        order, stops = _inserted(order, stops, index, sets[index], cost)
    # 2-opt looks at every pair, so a long tour gets it only once a round.
    return _untangled(order, stops, cost) if len(order) <= _MOST_UNTANGLED else (order, stops)


def _untangled(order: list[int], stops: Array, cost: Cost) -> tuple[list[int], Array]:
    """2-opt: reverses stretches for as long as that helps."""
    between, places = cost(stops, stops), np.arange(len(order))
    while True:
        following = np.roll(places, -1)
        legs = between[places, following]
        gains = np.triu(
            legs + legs[:, None] - between[np.ix_(places, places)] - between[np.ix_(following, following)], 2
        )
        first, last = divmod(int(gains.argmax()), len(order))
        if gains[first, last] < 1e-9:
            return [order[place] for place in places], stops[places]
        places[first + 1 : last + 1] = places[last:first:-1].copy()

"""Option generation and matching against searches that try everything."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ridepool.toys import random_day
from scipy.sparse import csc_array

from dmfg_rllib.ridepool.checker import violations
from dmfg_rllib.ridepool.matching import best_packing
from dmfg_rllib.ridepool.myopic import myopic_scores

seeds = st.integers(0, 10**6)
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def route_of(options, row):
    return options.routes.stops[options.routes.first[row] : options.routes.first[row + 1]]


def plan_of(route):
    return route[1:][["node", "deadline", "change"]].tolist()


def arrivals(day, place, plan):
    """The time at the place and at each stop, or None if the plan breaks a rule."""
    node, times, load = place["node"], [int(place["arrival"])], int(place["load"])
    for stop, deadline, change in plan:
        times.append(times[-1] + int(day.city.travel[node, stop]))
        node, load = stop, load + change
        if times[-1] > deadline or load > day.settings.capacity:
            return None
    return times


def earliest_finish(day, route, ride):
    plan, finishes = plan_of(route), []
    pickup = (ride["origin"], ride["pickup_by"], 1)
    dropoff = (ride["destination"], ride["dropoff_by"], -1)
    for i, j in combinations_with_replacement(range(len(plan) + 1), 2):
        if times := arrivals(day, route[0], [*plan[:i], pickup, *plan[i:j], dropoff, *plan[j:]]):
            finishes.append(times[-1])
    return min(finishes, default=None)


def conflict_free_choices(options):
    for rows in product(*map(range, options.first[:-1], options.first[1:])):
        rides = [ride for row in rows for ride in options.rides_of(row)]
        if len(rides) == len(set(rides)):
            yield list(rows)


@quick
@given(seeds)
def test_options_are_exactly_the_cheapest_feasible_insertions(seed):
    day = random_day(seed, bundle_tries=2000)
    while not day.done:
        options = day.options()
        for nothing, end in zip(options.first[:-1], options.first[1:], strict=True):
            idle = route_of(options, nothing)
            alone = [earliest_finish(day, idle, ride) for ride in day.rides]
            ranked = sorted((at, ride) for ride, at in enumerate(alone) if at is not None)
            order = [ride for _, ride in ranked]
            found = {tuple(options.rides_of(row)): row for row in range(nothing, end)}
            expected = {(): idle["arrival"][-1]}
            for rides, row in found.items():
                route = route_of(options, row)
                assert route["arrival"].tolist() == arrivals(day, route[0], plan_of(route))
                assert (np.diff(route["load"]) == route["change"][1:]).all()
                spare = (route["deadline"] - route["arrival"])[1:]
                assert route["slack"][1:].tolist() == [spare[i:].min() for i in range(len(spare))]
                old = route[1:][np.isin(route["request"][1:], idle["request"][1:])]
                assert old[["node", "deadline", "change"]].tolist() == plan_of(idle)
                for ride in order[order.index(rides[-1]) + 1 if rides else 0 :]:
                    if (finish := earliest_finish(day, route, day.rides[ride])) is not None:
                        expected[(*rides, ride)] = finish
            added = {rides: options.added_seconds[row] for rides, row in found.items()}
            assert added == {rides: finish - expected[()] for rides, finish in expected.items()}
        day.assign(options, myopic_scores(options))
    assert violations(day.log()) == []


@quick
@given(seeds)
def test_matching_finds_the_best_total_of_any_scores(seed):
    day, rng = random_day(seed, matching_gap=0, bundle_tries=8), np.random.default_rng(seed)
    while not day.done:
        options = day.options()
        scores = options.accepted + rng.normal(size=len(options.vehicle))
        totals = {tuple(rows): scores[rows].sum() for rows in conflict_free_choices(options)}
        assert totals[tuple(day.assign(options, scores))] == pytest.approx(max(totals.values()))
    assert violations(day.log()) == []


@quick
@given(seeds)
def test_co_serves_the_most_and_then_drives_the_least(seed):
    day = random_day(seed, matching_gap=0, bundle_tries=8)
    while not day.done:
        options = day.options()
        outcomes = {
            tuple(rows): (options.accepted[rows].sum(), -options.added_seconds[rows].sum())
            for rows in conflict_free_choices(options)
        }
        chosen = day.assign(options, myopic_scores(options))
        assert outcomes[tuple(chosen)] == max(outcomes.values())


@settings(quick, max_examples=120)
@given(seeds, st.sampled_from([0, 0.05]))
def test_packings_with_fractional_relaxations_are_solved_to_the_gap(seed, gap):
    rng = np.random.default_rng(seed)
    uses = rng.permuted(np.tile([1.0] * 3 + [0.0] * 7, (12, 1)), axis=1).T
    gain = rng.uniform(60, 100, 12)
    subsets = np.array(list(product([0, 1], repeat=12)))
    best = (subsets[(subsets @ uses.T <= 1).all(axis=1)] @ gain).max()
    taken = best_packing(gain, csc_array(uses), gap)
    assert (uses @ taken <= 1).all()
    assert gain @ taken >= (1 - gap) * best - 1e-6

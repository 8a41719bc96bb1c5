"""The checker must notice each rule being broken."""

from dataclasses import replace

import numpy as np
import pytest
from ridepool.toys import line_day

from dmfg_rllib.ridepool.checker import violations
from dmfg_rllib.ridepool.events import EventType
from dmfg_rllib.ridepool.myopic import play_myopic


@pytest.fixture
def log():
    """Pickups at 100 s and 200 s; drop-offs at 400 s and 500 s."""
    log = play_myopic(line_day([(0, 1, 5), (0, 2, 4)], parked=[0]))
    assert violations(log) == []
    return log


def complaints(log, **changes):
    return "\n".join(violations(replace(log, **changes)))


def last(log, kind):
    return np.flatnonzero(log.events["kind"] == kind)[-1]


@pytest.mark.parametrize(
    ("kind", "field", "value", "complaint"),
    [
        (EventType.PICKUP, "time", 581, "picked up late"),
        (EventType.PICKUP, "time", 199, "drives too fast"),
        (EventType.PICKUP, "node", 3, "picked up at the wrong node"),
        (EventType.PICKUP, "request", 7, "never made"),
        (EventType.DROPOFF, "time", 400 + 1160 + 1, "dropped off late"),
        (EventType.DROPOFF, "node", 4, "dropped off at the wrong node"),
        (EventType.ACCEPT, "time", 60, "outside its batch"),
        (EventType.PASS, "node", 9, "drives too fast"),
    ],
)
def test_a_changed_event(log, kind, field, value, complaint):
    log.events[field][last(log, kind)] = value
    assert complaint in complaints(log)


@pytest.mark.parametrize(
    ("kind", "copies", "complaint"),
    [
        (EventType.ACCEPT, 2, "accepted twice"),
        (EventType.PICKUP, 2, "picked up twice"),
        (EventType.DROPOFF, 2, "without being aboard"),
        (EventType.ACCEPT, 0, "without being accepted"),
        (EventType.DROPOFF, 0, "never delivered"),
    ],
)
def test_a_repeated_or_missing_event(log, kind, copies, complaint):
    repeats = np.ones(len(log.events), int)
    repeats[last(log, kind)] = copies
    assert complaint in complaints(log, events=np.repeat(log.events, repeats))


def test_too_many_riders(log):
    assert "full vehicle" in complaints(
        log, settings=log.settings.model_copy(update={"capacity": 1})
    )


def test_travel_times_come_from_the_edges_and_not_the_simulators_table(log):
    slower = replace(log.city.streets, seconds=log.city.streets.seconds + 1)
    assert "100 s for a leg of 101 s" in complaints(log, city=replace(log.city, streets=slower))

from datetime import date

import numpy as np
import pytest
from pydantic import ValidationError
from ridepool.toys import line_day

from dmfg_rllib.errors import InputError, TrainingError
from dmfg_rllib.ridepool.checker import violations
from dmfg_rllib.ridepool.city import City
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.events import EventType
from dmfg_rllib.ridepool.film import frames
from dmfg_rllib.ridepool.metrics import measure
from dmfg_rllib.ridepool.myopic import myopic_scores, play_myopic
from dmfg_rllib.ridepool.observations import option_states
from dmfg_rllib.ridepool.scenario import split_days
from dmfg_rllib.ridepool.settings import RidePoolSettings
from dmfg_rllib.ridepool.synthetic import DAYS, synthetic_city

# From node 0: pick up at 1 and 2, then drop off at 4 and 5.
POOL = [(0, 1, 5), (0, 2, 4)]


def rush_hour(seed=0, **settings):
    city = synthetic_city()
    return Day(city, RidePoolSettings(**settings), DAYS[0], seed, start=8 * 3600, batches=20)


def test_a_pooled_ride_and_its_metrics():
    # The third request is 900 s away, beyond the pickup limit.
    log = play_myopic(line_day([*POOL, (0, 9, 8)], parked=[0], batches=10))
    assert log.of_kind(EventType.PICKUP)[["time", "node"]].tolist() == [(100, 1), (200, 2)]
    assert log.of_kind(EventType.DROPOFF)[["time", "node"]].tolist() == [(400, 4), (500, 5)]
    assert measure([log]) == {
        "requests": 3,
        "served": 2,
        "service_rate": 2 / 3,
        "mean_wait_seconds": 150,
        "mean_detour_seconds": 0,
        "mean_occupancy": (400 + 200) / 600,
        "service_rate_by_hour": [2 / 3] + [None] * 23,
    }


def test_routes_are_finished_after_the_last_batch_and_days_are_pooled():
    # 1 -> 0 -> 3: the rider for node 3 is aboard for 400 s instead of 200 s.
    detour = play_myopic(line_day([(0, 1, 0), (0, 1, 3)], parked=[1], pickup_limit=150))
    metrics = measure([detour, play_myopic(line_day(POOL, parked=[0]))])
    assert (metrics["served"], metrics["mean_detour_seconds"]) == (4, 200 / 4)
    assert metrics["mean_occupancy"] == (2 + 0) / 2


@pytest.mark.parametrize(("limit", "served"), [(299, 0), (300, 1)])
def test_the_pickup_limit_counts_from_the_request(limit, served):
    # Asked at 20, matched at 60, reached at 260 + 60.
    day = line_day([(20, 2, 3)], parked=[0], batches=2, pickup_limit=limit, batch_seconds=120)
    assert measure([play_myopic(day)])["served"] == served


def test_a_price_refuses_requests_that_cost_more_than_they_bring():
    # The ride adds 600 s, which costs one request at a price of 0.1 a minute.
    days = {price: line_day([(0, 1, 6)], parked=[0]) for price in (0.09, 0.11)}
    assert [measure([play_myopic(day, price)])["served"] for price, day in days.items()] == [1, 0]


def test_a_request_is_offered_to_its_nearest_vehicles_only():
    options = line_day([(0, 4, 5)], parked=[1, 5, 2], nearest_vehicles=2).options()
    assert options.vehicle[options.accepted == 1].tolist() == [1, 2]


@pytest.mark.parametrize(("tries", "bundles"), [(0, 0), (5, 5), (150, 2**4 - 1 - 4)])
def test_bundles_stop_at_the_budget(tries, bundles):
    options = line_day([(0, 1, 2)] * 4, parked=[0], bundle_tries=tries).options()
    assert ((options.accepted == 1).sum(), (options.accepted > 1).sum()) == (4, bundles)


def test_an_idle_vehicle_drives_towards_recent_pickups():
    log = play_myopic(line_day([(0, 9, 8)], parked=[0], batches=5))
    places = log.of_kind(EventType.PASS)[["time", "node"]].tolist()[:6]
    assert places == [(0, 0), (100, 1), (200, 2), (200, 2), (300, 3), (300, 3)]


def test_a_state_sums_up_the_route_after_an_option():
    day = line_day(POOL, parked=[0])
    places = np.arange(10, dtype=np.float32).repeat(3).reshape(10, 3)
    idle, both = option_states(day, places)[[0, day.options().accepted.argmax()]]
    # Legs of 100, 100, 200 and 100 s, with 0, 1, 2 and 1 riders; the first two have 380 s of slack.
    route = [500 / 400, 4 * 2 / 10, 600 / 10 / 250, 200 * (1 - 380 / 580) / 400]
    last_node, mean_node, clock = [5] * 3, [(0 + 1 + 2 + 4 + 5) / 5] * 3, [0] * 4
    # After 60 s it has met no stop. After 300 s it has two riders, and ample slack.
    course = [0] * 4 + [0, 2 * np.sqrt(380 / 580) - 2, 3 * 2 / 10, 0] + [0] * 6
    expected = route + last_node + mean_node + clock + course
    assert both - idle == pytest.approx(expected, abs=1e-6)


def test_the_mean_field_counts_requests_and_others_free_seats_by_district():
    trips = [(0, 0, 3), (0, 1, 3), (60, 2, 3), (60, 8, 3), (60, 9, 3)]
    day = line_day(trips, parked=[0, 9], batches=2, districts=2, nearby_districts=2)
    day.assign(day.options(), myopic_scores(day.options()))
    # The first vehicle has one rider aboard and one waiting; the second is now at node 8.
    assert day.mean_field().tolist() == [[[1, 2], [0, 10]], [[2, 1], [0, 8]]]


def test_a_part_of_a_day_is_valid_and_repeats_with_its_seed():
    first, again, other = (play_myopic(rush_hour(seed)) for seed in (1, 1, 2))
    assert violations(first) == []
    assert np.array_equal(first.events, again.events)
    assert not np.array_equal(first.events, other.events)
    times = first.city.requests(DAYS[0]).time
    assert len(first.requests.time) == ((times > 8 * 3600 - 60) & (times <= 8 * 3600 + 1140)).sum()


def test_a_whole_day_holds_every_request():
    log = play_myopic(line_day([(0, 1, 2), (86_399, 1, 2)], parked=[0], batches=None))
    assert measure([log])["served"] == 2
    assert violations(log) == []


def test_bad_scores_and_stale_options_are_refused():
    day = line_day(POOL, parked=[0], batches=2)
    options = day.options()
    with pytest.raises(TrainingError, match="finite"):
        day.assign(options, np.full(4, np.nan))
    with pytest.raises(ValueError, match="for 4 options"):
        day.assign(options, np.zeros(3))
    day.assign(options, np.zeros(4))
    with pytest.raises(ValueError, match="current batch"):
        day.assign(options, np.zeros(4))


def test_the_synthetic_city_has_two_rush_hours():
    city = synthetic_city()
    hours = np.bincount(city.requests(DAYS[0]).time // 3600)
    assert city.synthetic
    assert min(hours[7], hours[17]) > 2 * hours[12] > 10 * hours[2]
    with pytest.raises(InputError, match="Unknown day in synthetic city '2016-04-04'"):
        city.requests(date(2016, 4, 4))


def test_default_days_never_overlap_and_leave_out_stray_dates():
    a, b, c, stray = (date(2016, 3, day) for day in (1, 2, 3, 31))
    city = City("toy", None, None, {a: 900, b: 1000, c: 800, stray: 2}, None)
    assert split_days(city, RidePoolSettings()) == ([a, b], [c])
    assert split_days(city, RidePoolSettings(train_days=[c])) == ([c], [b])
    assert split_days(city, RidePoolSettings(test_days=["2016-03-01"])) == ([b, c], [a])
    with pytest.raises(ValidationError, match="in both"):
        RidePoolSettings(train_days=[a], test_days=[a])


def test_the_fleet_moves_in_a_replay():
    first, _, last = frames(play_myopic(rush_hour(vehicles=10)), most=3)
    map_area = (0, 100, *first.size)
    assert first.crop(map_area) != last.crop(map_area)

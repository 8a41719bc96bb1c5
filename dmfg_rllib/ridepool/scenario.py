"""The city and the days that a game's settings name."""

from datetime import date
from pathlib import Path

from dmfg_rllib.ridepool.city import City, read_city
from dmfg_rllib.ridepool.settings import RidePoolSettings
from dmfg_rllib.ridepool.synthetic import synthetic_city

# Published trip files hold a few trips with stray dates, which must not become the test day.
FULL_DAY_SHARE = 0.2


def load_city(settings: RidePoolSettings) -> City:
    city = read_city(Path(settings.city).expanduser()) if settings.city else synthetic_city()
    city.require_days([*settings.train_days, *settings.test_days])
    return city


def split_days(city: City, settings: RidePoolSettings) -> tuple[list[date], list[date]]:
    """The training days and the test days. They never overlap, so either list may be empty."""
    enough = FULL_DAY_SHARE * max(city.days.values())
    full = sorted(day for day, requests in city.days.items() if requests >= enough)
    test = settings.test_days or [day for day in full if day not in settings.train_days][-1:]
    train = settings.train_days or [day for day in full if day not in test]
    return list(train), list(test)

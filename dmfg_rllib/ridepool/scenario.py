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
    city.require_days([*settings.train_days, *settings.validation_days, *settings.test_days])
    return city


def split_days(city: City, settings: RidePoolSettings) -> tuple[list[date], list[date]]:
    """The training days and the test days. They never overlap, so either list may be empty."""
    free = [day for day in _full_days(city) if day not in settings.validation_days]
    test = settings.test_days or [day for day in free if day not in settings.train_days][-1:]
    train = settings.train_days or [day for day in free if day not in test]
    return list(train), list(test)


def spare_days(city: City, settings: RidePoolSettings) -> list[date]:
    """The validation days, or else the last unused full day before the test days, or none.

    An unused day after those may be one that the user keeps back for a final test.
    """
    train, test = split_days(city, settings)
    unused = [day for day in _full_days(city) if day not in train and test and day < min(test)]
    return settings.validation_days or unused[-1:]


def _full_days(city: City) -> list[date]:
    enough = FULL_DAY_SHARE * max(city.days.values())
    return sorted(day for day, requests in city.days.items() if requests >= enough)

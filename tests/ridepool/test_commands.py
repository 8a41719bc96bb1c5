import pytest
from helpers import changed_policies, dmfg, saved, sets, summary
from PIL import Image
from ridepool.toys import DAY, line_day

from dmfg_rllib import DMFGQLConfig
from dmfg_rllib.evaluation.players import open_match
from dmfg_rllib.ridepool.checker import violations
from dmfg_rllib.ridepool.city import write_days, write_manifest, write_streets
from dmfg_rllib.ridepool.metrics import measure
from dmfg_rllib.ridepool.synthetic import DAYS, REQUESTS_A_DAY

QUICK = {"game.vehicles": 4, "game.batch_seconds": 600, "game.bundle_tries": 10, "threads": 1}


def train(run, algo, *options, **settings):
    answer = dmfg("train", "ride-pool", "--algo", algo, "--out", run, *options, *sets(settings))
    assert answer.status == 0, answer.err
    return run


@pytest.fixture
def one_day_city(tmp_path):
    city, folder = line_day([(0, 1, 5), (0, 2, 4)], parked=[0]).city, tmp_path / "city"
    folder.mkdir()
    write_streets(folder, city.streets, list(range(10)))
    write_manifest(folder, {"days": write_days(folder, [(DAY, city.requests(DAY))])})
    return folder


@pytest.mark.parametrize(
    ("algo", "policies", "games"),
    [("co", 1, 0), ("neuradp", 1, 2), ("il", 4, 2), ("dmfg-ql", 4, 2)],
)
def test_every_dispatcher_trains_and_evaluates(algo, policies, games, tmp_path, caplog):
    run = train(tmp_path / "run", algo, "--games", 2, **QUICK)
    assert "synthetic" in caplog.text
    facts = summary(run)
    assert (facts["agents"], facts["policies"], facts["games"]) == (4, policies, games)
    assert facts["agent_steps"] == games * 4 * 144
    assert (facts["samples_trained"] > 0) == (algo != "co")
    if algo == "dmfg-ql":
        assert facts["teams"]["fleet"]["prediction_error"] > 0

    result = dmfg("evaluate", run, "--json").json
    assert (result["city"], result["test_days"]) == ("synthetic city", [str(DAYS[-1])])
    assert 0 < result["served"] < result["requests"] == REQUESTS_A_DAY
    assert result["service_rate"] == result["served"] / result["requests"]


def test_a_price_changes_what_co_does(tmp_path):
    run = train(tmp_path / "run", "co", **QUICK)
    assert dmfg("evaluate", run, "--json").json["served"] > 0
    assert dmfg("evaluate", run, "--json", "--set", "game.price=1000").json["served"] == 0
    priced = train(tmp_path / "priced", "co", **QUICK, **{"game.price": 1000})
    both = dmfg("evaluate", run, priced, "--json").json
    assert both["served"] > both["opponents"][0]["opponent_measures"]["served"] == 0


def test_learners_beat_co_and_keep_every_promise(tmp_path):
    game = {"game.vehicles": 8, "game.batch_seconds": 120, "game.bundle_tries": 20, "threads": 1}
    served = {}
    for name, algo, learning in (
        ("co", "co", {}),
        ("untrained", "dmfg-ql", {"learning.lr": 0, "learning.samples_per_step": 0.01}),
        ("trained", "dmfg-ql", {}),
    ):
        days = 6 if name == "trained" else 1
        run = train(tmp_path / name, algo, "--games", days, **game, **learning)
        settings, [contender] = open_match(str(run), [], {}, trust=False)
        [log] = settings.play_test_days(contender.population, seed=0)
        assert violations(log) == []
        served[name] = measure([log])["served"]
    assert served["trained"] > 1.1 * max(served["co"], served["untrained"])


def test_resuming_in_the_middle_of_a_day_changes_nothing(tmp_path):
    config = DMFGQLConfig().environment("ride-pool")
    config.settings(QUICK, games=3, games_at_once=2, round_steps=50, iteration_rounds=2)
    straight = config.build_algo()
    assert straight.train()["games"] == 0
    resumed = type(straight).from_checkpoint(straight.save_to_path(tmp_path / "saved"), games=3)
    for algorithm in (straight, resumed):
        assert [algorithm.train()["games"] for _ in range(2)] == [2, 3]
        algorithm.stop()
    assert not changed_policies(straight.get_weights(), resumed.get_weights())
    assert len(changed_policies(saved(tmp_path / "saved"), resumed.get_weights())) == 4


def test_co_runs_on_one_day_of_a_tiny_city_from_any_directory(one_day_city, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = train(tmp_path / "run", "co", **QUICK, **{"game.city": "city"})
    monkeypatch.chdir(run)
    assert dmfg("evaluate", run, "--json").json["served"] == 2
    assert dmfg("replay", run, "--out", "day.gif").status == 0
    with Image.open("day.gif") as film:
        assert film.n_frames == 145


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"game.city": "nowhere"}, "nowhere is not a city folder"),
        ({"game.test_days": ["2020-01-07"]}, "Unknown day in city '2020-01-07'"),
        ({"game.train_days": [str(DAY)], "game.test_days": [str(DAY)]}, "in both"),
        ({}, "needs a day to train on"),
        ({"game.districts": 11}, "the city has 10 nodes"),
        ({"game.train_days": [str(DAY)], "algo": "mfq"}, "no algorithm for ride-pool"),
    ],
)
def test_bad_input_is_refused_before_a_run_is_made(settings, message, one_day_city, tmp_path):
    given = sets({"game.city": str(one_day_city)} | settings)
    answer = dmfg("train", "ride-pool", "--out", tmp_path / "run", *given)
    assert (answer.status, message in answer.err) == (2, True), answer.err
    assert not (tmp_path / "run").exists()

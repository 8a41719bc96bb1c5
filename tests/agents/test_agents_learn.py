import pytest

from dmfg_rllib import MeanFieldConfig


def trained(algo, game, settings):
    algorithm = MeanFieldConfig(algo).environment(game).settings(settings).build_algo()
    while not (result := algorithm.train())["done"]:
        pass
    evaluation = algorithm.evaluate()
    algorithm.stop()
    return result, evaluation


def followers(algo, **learning):
    learning |= {
        "gamma": 0.3,
        "batch_size": 64,
        "hidden": [32],
        "lr": 0.01,
        "samples_per_step": 2,
    }
    learning |= {"mean_field_lr": 0.01} if algo == "dmfg-ql" else {}
    settings = {"games": 500, "learning": learning, "evaluation.games": 50}
    result, evaluation = trained(algo, "toys:FollowTheLeaders", settings)
    assert evaluation["teams"]["leader"]["reward"] > 19.5
    return result["teams"]["follower"], evaluation["teams"]["follower"]["reward"]


# Of 20 steps the first is a guess, so the best is 19.3. Without the neighbours it is 6.7.
def test_dmfg_ql_predicts_its_neighbours_and_follows_them():
    training, reward = followers("dmfg-ql")
    assert reward > 18.5
    assert training["prediction_error"] < 0.25 * min(
        training["last_mean_error"], training["running_average_error"]
    )


def test_matched_mfq_follows_them_too():
    assert followers("mfq", matched=True)[1] > 18.5


def test_il_cannot():
    assert followers("il")[1] < 9


@pytest.mark.parametrize("algo", ["dmfg-ql", "dmfg-ac", "mfq", "mfac", "il"])
def test_every_algorithm_learns_to_eat_on_the_real_engine(algo):
    settings = {
        "game": {"map_size": 10, "rivals": 4, "food": 16, "max_steps": 30},
        "games": 1200,
        "learning.batch_size": 128,
        "evaluation": {"games": 20, "opponents": ["random"]},
    }
    match = trained(algo, "gather", settings)[1]["opponents"]["random"]
    assert match["wins"] >= 15  # a random rival can kill with one blow
    assert match["reward"] > 200 > 4 * match["opponent_reward"]

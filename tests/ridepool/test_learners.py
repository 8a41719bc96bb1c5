import numpy as np
import pytest
import torch
from ridepool.toys import DAY, city_of, line_day

from dmfg_rllib.agents.replay_buffer import ReplayBuffer
from dmfg_rllib.agents.stack import Stack
from dmfg_rllib.config.run_spec import RunSpec
from dmfg_rllib.config.settings import resolve
from dmfg_rllib.ridepool.day import Day
from dmfg_rllib.ridepool.dispatcher import Dispatcher
from dmfg_rllib.ridepool.myopic import myopic_scores
from dmfg_rllib.ridepool.observations import FEATURES, as_rows, mean_fields
from dmfg_rllib.ridepool.rollout import FleetRollout
from dmfg_rllib.ridepool.synthetic import DAYS, synthetic_city
from dmfg_rllib.rllib.policy_module import PolicyModule

SMALL_MAP = {"districts": 2, "nearby_districts": 2}


def fleet(algo, game, **settings):
    """A game, and its stacks with their first weights."""
    resolved = resolve({"game": {"name": "ride-pool", **game}, "algo": algo, **settings})
    return resolved.game, [Stack(group).initialise(0) for group in RunSpec(resolved).groups]


def morning(game, seed=0, batches=6):
    return Day(synthetic_city(), game, DAYS[0], seed, start=8 * 3600, batches=batches)


def value_alone(stack, member, states, mean_field):
    """V from one policy's own module, with no stacking and no tiles."""
    batch = {"obs": as_rows(states, stack.spec.rule).dense(FEATURES)}
    batch["mean_field"] = np.tile(mean_field, (len(states), 1))
    logits = PolicyModule.view(stack, member).forward_exploration(batch)["action_dist_inputs"]
    return logits.numpy()[:, 0] * stack.temperature[member, 0] / stack.spec.learning.reward_scale


@pytest.mark.parametrize(("algo", "policies"), [("dmfg-ql", 70), ("il", 70), ("neuradp", 1)])
def test_each_option_is_scored_by_its_own_vehicles_policy(algo, policies):
    game, stacks = fleet(algo, {"vehicles": 70}, learning={"gamma": 0.5})
    assert sum(len(stack.group.policies) for stack in stacks) == policies
    day = morning(game)
    dispatcher = Dispatcher(day.city, stacks)
    view = dispatcher.view(day)
    sizes = np.diff(view.options.first)
    assert sizes.max() > 5 * sizes.min()
    scores = dispatcher.scores(day, view, np.random.default_rng(0), explore=False)
    for stack in stacks:
        for (member, _), vehicle in np.ndenumerate(stack.group.seats):
            own = view.options.vehicle == vehicle
            value = value_alone(stack, member, view.states[own], view.mean_fields[vehicle])
            assert scores[own] == pytest.approx(view.options.accepted[own] + value / 2, abs=1e-4)
    noisy = dispatcher.scores(day, view, np.random.default_rng(0), explore=True)
    # The deviation of Gumbel's distribution is 1.28 times its scale.
    assert (noisy - scores).std() == pytest.approx(1.28 * stacks[0].temperature.mean(), rel=0.1)


def test_vehicles_under_co_can_share_a_fleet_with_learners():
    game, stacks = fleet("il", {"vehicles": 2}, agents={"vehicle_1": {"algo": "co"}})
    day = morning(game)
    dispatcher = Dispatcher(day.city, stacks, price=0.1)
    scores = dispatcher.scores(day, dispatcher.view(day), np.random.default_rng(0), explore=False)
    myopic = scores == myopic_scores(day.options(), 0.1)
    assert np.array_equal(myopic, day.options().vehicle == 1)


def test_the_target_is_the_next_batchs_score_and_the_day_ends_the_return():
    learning = {"gamma": 0.5, "n_step": 1, "reward_scale": 1}
    _, [stack] = fleet("il", {"vehicles": 1, **SMALL_MAP}, learning=learning)
    stack.weights["q_network.weight_1"][:] = 0
    stack.weights["q_network.bias_1"][:] = 4  # V is 4 everywhere
    trips = [(0, 1, 5), (60, 2, 5), (60, 3, 5), (120, 4, 5)]
    day = line_day(trips, parked=[0], batches=3, **SMALL_MAP)
    rollout = FleetRollout(Dispatcher(day.city, [stack]), lambda seed: day, count=1)
    replay, rng = ReplayBuffer(stack.spec, 1, 10), np.random.default_rng(0)
    for new_games in (1, 0):
        played = rollout.play(1, new_games, rng)
        replay.append(played.fragments[0])
    assert (played.game_lengths, played.sums["reward"].tolist()) == ([3], [4])

    stack.targets = stack.networks
    for age, target in ((1, 2 + 0.5 * 4), (0, 1)):
        batch = replay.sample(stack.everyone, np.array([[age]]), stack.device)
        assert batch.returns(torch.tensor(4.0)).item() == target
        given = {"networks": stack.select(stack.everyone), "trajectories": batch}
        loss = stack.module.forward_train(given)["losses"]["q_network"]
        assert loss.item() == (target - 4) ** 2 / 2


def test_f_is_given_one_batchs_mean_field_and_learns_the_next():
    game, [stack] = fleet("dmfg-ql", {"vehicles": 3})
    rollout = FleetRollout(Dispatcher(synthetic_city(), [stack]), lambda seed: morning(game), 2)
    replay, rng = ReplayBuffer(stack.spec, 3, 20), np.random.default_rng(0)
    assert rollout.play(1, 0, rng).fragments[0].steps == 0
    replay.append(rollout.play(1, 2, rng).fragments[0])
    assert replay.stored.tolist() == [2, 2, 2]

    day = morning(game)
    before = torch.from_numpy(mean_fields(day))
    day.follow(rollout.get_state()["choices"][0].astype(int))
    after = torch.from_numpy(mean_fields(day))
    batch = replay.sample(stack.everyone, np.ones((3, 1), int), stack.device)
    assert not torch.equal(before, after)
    assert torch.equal(batch.steps[0].mean_field[:, 0], before)
    assert torch.equal(batch.mean_fields[0][:, 0], after)


def test_a_mean_field_keeps_its_size_when_it_becomes_shares():
    def shares(requests):
        game, _ = fleet("il", {"vehicles": 1, "districts": 1, "nearby_districts": 1})
        city = city_of([(0, 1, 60), (1, 0, 60)], [(0, 0, 1)] * requests)
        return mean_fields(Day(city, game, DAY))[0, 0].item()

    assert 0 < shares(1) < shares(2) < shares(20) < 1

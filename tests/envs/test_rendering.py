import numpy as np
import pytest
from PIL import ImageColor

from dmfg_rllib import parallel_env
from dmfg_rllib.envs.pictures import PLAYERS
from dmfg_rllib.errors import InputError


@pytest.mark.parametrize(
    "game", ["battle", "combined-arms", "gather", "tiger-deer", "beach-bar", "taxis-and-vans"]
)
def test_frames_follow_the_game_and_a_closed_one_starts_again(game):
    env = parallel_env(game, render_mode="rgb_array")
    assert env.metadata["render_modes"] == [env.render_mode]
    env.reset(seed=0)
    first = env.render()
    assert (first.dtype, first.ndim, first.shape[-1]) == (np.uint8, 3, 3)
    env.step(dict.fromkeys(env.agents, 1))
    assert env.render().shape == first.shape
    assert (env.render() != first).any()
    env.close()
    env.close()
    env.reset(seed=0)
    np.testing.assert_array_equal(env.render(), first)


def test_each_agent_is_drawn_at_its_position_in_its_teams_colour():
    env = parallel_env("battle", map_size=16, team_size=2)
    _, infos = env.reset(seed=0)
    frame = env.render()
    for agent, info in infos.items():
        # Cells are 40 pixels wide, under three lines of text.
        x, y = (int(40 * (n + 0.5)) for n in info["position"])
        assert tuple(frame[68 + y, x]) == ImageColor.getrgb(PLAYERS[agent.startswith("blue")])


def test_rendering_without_a_mode_or_a_game():
    with pytest.warns(UserWarning, match="render_mode"):
        assert parallel_env("beach-bar", render_mode=None).render() is None
    with pytest.raises(RuntimeError, match="reset"):
        parallel_env("beach-bar").render()
    with pytest.raises(InputError, match="render_mode 'human'"):
        parallel_env("beach-bar", render_mode="human")

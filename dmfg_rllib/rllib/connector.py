"""The mean field for RLlib's own env runners."""

from typing import Any

import numpy as np
from ray.rllib.connectors.connector_v2 import ConnectorV2

from dmfg_rllib.config.settings import Settings
from dmfg_rllib.envs.array_game import Step
from dmfg_rllib.mean_field.neighbourhood import Neighbourhood
from dmfg_rllib.rllib.policy_module import MEAN_FIELD


class MeanFieldConnector(ConnectorV2):
    """An env-to-module connector that adds each agent's m[t-1] to its batch, as in training.

    It takes the game and the neighbourhood from `settings`, such as `algo.settings`, and any
    positions or states from the agents' infos.
    """

    def __init__(self, *spaces: Any, settings: Settings, **kwargs: Any) -> None:
        super().__init__(*spaces, **kwargs)
        self._spec = settings.game.spec
        self._neighbourhood = Neighbourhood(self._spec, settings.mean_field)

    def __call__(self, *, batch: dict[str, Any], episodes: list[Any], **kwargs: Any) -> dict:
        for episode in episodes:
            mean_fields = self._neighbourhood.observe(self._last_step(episode))[0]
            for own in self.single_agent_episode_iterator([episode]):
                self.add_batch_item(
                    batch, MEAN_FIELD, mean_fields[self._spec.seat(own.agent_id)], own
                )
        return batch

    def _last_step(self, episode: Any) -> Step:
        """As much of it as a neighbourhood reads."""
        shape = (1, len(self._spec.agents))
        present, acted, living = np.zeros((3, *shape), bool)
        signals, positions = np.zeros(shape, np.int32), np.zeros((*shape, 2), np.float32)
        for own in self.single_agent_episode_iterator([episode]):
            seat = self._spec.seat(own.agent_id)
            kind = self._spec.kind(seat)
            present[0, seat], living[0, seat] = True, not own.is_terminated
            if self._spec.spatial:
                positions[0, seat] = own.get_infos(-1).get("position", 0)
            if own.t:
                acted[0, seat] = True
                shown = own.get_infos(-2)["state"] if kind.states else own.get_actions(-1)
                signals[0, seat] = shown - (0 if kind.states else kind.first_action)
        unread: dict[str, Any] = dict.fromkeys(
            ("observations", "forbidden", "rewards", "terminated", "ended")
        )
        return Step(
            acting=present,
            acted=acted,
            living=living,
            signals=signals,
            positions=positions,
            truncated=np.zeros(shape, bool),
            **unread,
        )

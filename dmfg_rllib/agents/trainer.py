"""Learning for one stack. When and what a policy learns depends on its own experience alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from dmfg_rllib.agents.adam import StackedAdam
from dmfg_rllib.agents.assignment import Group
from dmfg_rllib.agents.crowding import Crowding
from dmfg_rllib.agents.devices import on_host
from dmfg_rllib.agents.fragment import Fragment
from dmfg_rllib.agents.networks import StackedNetwork
from dmfg_rllib.agents.policy import LOSSES, NETWORKS, TRAJECTORIES, total_loss
from dmfg_rllib.agents.policy_spec import Arrays
from dmfg_rllib.agents.replay_buffer import ReplayBuffer
from dmfg_rllib.agents.stack import Stack, copy_member, load_member
from dmfg_rllib.agents.unit_tracker import UnitTracker
from dmfg_rllib.errors import TrainingError
from dmfg_rllib.policies.experience import Trajectories
from dmfg_rllib.randomness import draw_below, stream


def replay_capacity(group: Group, rows_per_round: int) -> int:
    """Rows kept for each policy: at least a batch, and all that a round can add to it."""
    needed = 2 * group.spec.learning.batch_size + rows_per_round
    return max(group.spec.experience.replay_size or 0, needed) * group.seats.shape[1]


# As RLlib's `compute_loss_for_module`: from a batch and its forward pass to what is minimised.
Loss = Callable[..., torch.Tensor]


def _all_losses(*, batch: dict[str, Any], fwd_out: dict[str, Any]) -> torch.Tensor:
    return total_loss(fwd_out)


class Trainer:
    def __init__(
        self, stack: Stack, seed: int, rows_per_round: int, loss: Loss = _all_losses
    ) -> None:
        self.stack, self.settings, self._loss = stack, stack.spec.learning, loss
        self._experience = stack.spec.experience
        self._replays = self._experience.replay_size is not None
        policies, self._sharers = stack.group.seats.shape
        self._batch_size = self.settings.batch_size * self._sharers
        self._capacity = replay_capacity(stack.group, rows_per_round)
        self.replay = ReplayBuffer(stack.spec, policies, self._capacity)
        self._received: list[Fragment] = []
        self._keys = np.array(
            [stream(seed, policy, "replay").integers(2**63) for policy in stack.group.policies]
        )
        self._steps, self._updates = np.zeros((2, policies), np.int64)
        self._credit = np.zeros(policies)  # samples earned by acting, and not yet trained on
        self._units = UnitTracker(stack)
        counters = {"steps": self._steps, "updates": self._updates, "credit": self._credit}
        counters |= self._units.state
        self._crowding = Crowding(stack.spec, policies)
        if self.settings.crowd_damping:
            counters["crowding"] = self._crowding.sums
        self._state = {name: torch.from_numpy(array) for name, array in counters.items()}

        self._optimisers = {}
        for name, network in stack.networks.items():
            adam = self._optimisers[name] = StackedAdam(network, self.settings.grad_clip)
            self._state |= {f"adam.{name}.{key}": array for key, array in adam.state.items()}
            if network.spec.target_every:
                target = StackedNetwork(network.spec, network.input_shape, policies, stack.device)
                stack.targets[name] = target
                self._state |= {f"target.{name}.{key}": v for key, v in target.weights.items()}

    def receive(self, fragment: Fragment) -> None:
        """Store it when it is next needed, which is while the next round is being played."""
        self._received.append(fragment)

    def _store_received(self) -> None:
        while self._received:
            self.store(self._received.pop(0))

    def store(self, fragment: Fragment) -> None:
        steps = self.replay.append(fragment)
        self._units.add(fragment)
        if fragment.crowding is not None:
            self._crowding.sums += fragment.crowding
        self._steps += steps
        self._credit += steps * (self._experience.samples_per_step if self._replays else 1)

    def learn(self) -> Arrays:
        """Train on what has been earned. Returns sums by policy: updates, samples and losses."""
        *_, sums = self.learning()
        return sums

    def learning(self) -> Iterator[Arrays]:
        """The same a batch at a time, so that threads can take turns. It yields the sums so far."""
        self._store_received()
        self._units.publish()
        if self.settings.crowd_damping:
            self._crowding.estimate()
        sums: Arrays = defaultdict(lambda: np.zeros(len(self._steps)))
        for members, ages in self._replayed_ages() if self._replays else self._new_ages():
            batch = self.replay.sample(members, ages, self.stack.device)
            self._credit[members] -= self._batch_size
            for _ in range(self._experience.epochs):
                for name, loss in self.update(members, batch).items():
                    sums[f"{name}_loss"][members] += loss
                sums["updates"][members] += 1
                sums["samples"][members] += self._batch_size
            yield sums
        self._anneal()
        yield {name: sums[name] for name in ("updates", "samples", *sums)}

    def _due(self) -> np.ndarray:
        return np.flatnonzero(self._credit >= self._batch_size)

    def _replayed_ages(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Draws from what each policy has kept, and always from the steps that are new."""
        new = np.ceil(self._credit / self._experience.samples_per_step)
        fresh = np.maximum(self._capacity * self._crowding.fresh_share(), new)
        window = np.minimum(self.replay.stored, fresh.astype(np.int64))[:, None]
        while len(members := self._due()):
            draws = self._updates[members, None] * self._batch_size + np.arange(self._batch_size)
            yield members, draw_below(window[members], self._keys[members, None], draws)

    def _new_ages(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each step once. They arrive agent by agent, so a policy that agents
        share shuffles them, or each batch would hold only some of its agents."""
        credit, size = self._credit.astype(np.int64)[:, None], self._batch_size
        due = credit - credit % size
        order = np.arange(due.max())
        if self._sharers > 1:
            luck = draw_below(2**62, self._keys[:, None], self._steps[:, None] + order)
            order = np.where(order < due, luck, 2**62).argsort(axis=1)
        ages = (credit - 1 - order) % self.replay.stored[:, None].clip(min=1)
        for first in range(0, due.max(), size):
            members = self._due()
            yield members, ages[members, first : first + size]

    def update(self, members: np.ndarray, trajectories: Trajectories) -> Arrays:
        """One gradient step for each of `members`. Returns their losses, by name."""
        stack = self.stack
        for name, target in stack.targets.items():
            due = members[self._updates[members] % target.spec.target_every == 0]
            target.copy_members(stack.networks[name], due)
        with torch.enable_grad():
            batch = {NETWORKS: stack.select(members), TRAJECTORIES: trajectories}
            outputs = stack.module.forward_train(batch)
            values = {name: on_host(loss) for name, loss in outputs[LOSSES].items()}
            self._check_losses(members, values)
            self._loss(batch=batch, fwd_out=outputs).backward()
        decay_steps = (self.settings.lr_decay_steps or np.inf) * self._sharers
        lr_scale = self._crowding.step_scale(members) / (1 + self._steps[members] / decay_steps)
        for optimiser in self._optimisers.values():
            optimiser.step(members, lr_scale)
        self._updates[members] += 1
        return values

    def _check_losses(self, members: np.ndarray, values: Arrays) -> None:
        for name, loss in values.items():
            if loss.shape != members.shape:
                raise TrainingError(
                    f"The loss '{name}' has the shape {loss.shape}, not one value for each of "
                    f"{len(members)} policies. Take the mean over the last axis only: .mean(-1)."
                )
            for member in members[~np.isfinite(loss)]:
                raise TrainingError(
                    f"The loss of the {name} of '{self.stack.group.policies[member]}' became NaN "
                    "or infinite. Try a lower learning rate, or leave learning.reward_scale unset."
                )

    def _anneal(self) -> None:
        temperature = self.stack.spec.rule.temperature(self._steps / self._sharers)
        if temperature is not None:
            self.stack.temperature[:, 0, 0] = temperature

    def get_state(self, with_replay: bool = True) -> dict[str, Arrays]:
        """By policy ID, so that it restores into any other stacking."""
        self._store_received()
        states = {}
        for member, policy in enumerate(self.stack.group.policies):
            if not self._steps[member]:  # all zero: a new run's first checkpoint stays small
                continue
            rows = self.replay.get_state(member) if with_replay else {}
            states[policy] = copy_member(self._state, member)
            states[policy] |= {f"replay.{name}": array for name, array in rows.items()}
        return states

    def set_state(self, states: Mapping[str, Arrays]) -> None:
        """Settings are no part of the state: a learning rate that has been changed stays so."""
        self._received.clear()
        self.replay = ReplayBuffer(self.stack.spec, len(self._steps), self._capacity)
        for member, policy in enumerate(self.stack.group.policies):
            if policy not in states:
                for array in self._state.values():
                    array[member] = 0
                continue
            own = {k: v for k, v in states[policy].items() if not k.startswith("replay.")}
            rows = {k.removeprefix("replay."): v for k, v in states[policy].items() if k not in own}
            load_member(self._state, member, own, policy)
            self.replay.add_state(member, rows)
        self._credit[self.replay.stored == 0] = 0
        self._anneal()

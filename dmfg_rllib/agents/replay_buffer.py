"""The experience that each policy keeps, and trajectories drawn from it."""

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.agents.devices import to_device
from dmfg_rllib.agents.fragment import Fragment
from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.sparse import Rows, index_type, take_rows
from dmfg_rllib.kernels.stacked_rows import StackedRows
from dmfg_rllib.policies.experience import Lazy, Timestep, Trajectories


class ReplayBuffer:
    """A ring of rows for each policy, and a ring of their observations' entries."""

    def __init__(self, spec: PolicySpec, policies: int, capacity: int) -> None:
        self._spec, self._capacity = spec, capacity
        self._columns: dict[str, np.ndarray] = {}  # each [policies * capacity, ...]
        self._first_entry = np.zeros(policies * capacity, np.int64)  # counted since the start
        self._length = np.zeros(policies * capacity, np.int32)
        self._acted_rows = np.zeros(policies * capacity, np.int32)
        # Counted since the start: rows, their entries, and rows with an action.
        self._rows, self._entries, self._steps = np.zeros((3, policies), np.int64)
        self.stored = np.zeros(policies, np.int64)  # rows with an action that are still kept
        self._make_pool(1)

    def _make_pool(self, size: int) -> None:
        # A row that starts near the end of its ring runs on into a margin, and so stays whole.
        self._pool_size, self._pool_stride = size, size + self._spec.kind.inputs
        total = len(self._rows) * self._pool_stride
        self._index = np.zeros(total, index_type(self._spec.kind.inputs))
        self._value = np.zeros(total, np.float32)

    def _slots(self, policy: np.ndarray | int, number: np.ndarray) -> np.ndarray:
        return policy * self._capacity + number % self._capacity

    def _observations(self, slots: np.ndarray) -> Rows:
        layout = (self._capacity, self._pool_size, self._pool_stride)
        start, length = _locate(slots.ravel(), self._first_entry, self._length, *layout)
        return Rows(
            start.reshape(slots.shape), length.reshape(slots.shape), self._index, self._value
        )

    def append(self, fragment: Fragment) -> np.ndarray:
        """Keep a fragment, in place of the oldest rows. Returns each policy's new steps."""
        sizes, lengths = fragment.sizes, fragment.observations.length
        assert sizes.max() <= self._capacity
        policy = np.repeat(np.arange(len(sizes)), sizes)
        rows, _ = _count_on(self._rows, sizes, np.ones_like(policy))
        slots = self._slots(policy, rows)
        columns = self._match_columns(fragment.columns)
        lost = (rows >= self._capacity) & self._columns["acts"][slots]
        for name, column in columns.items():
            self._columns[name][slots] = column

        acted = fragment.columns["acts"]
        steps, new_steps = _count_on(self._steps, sizes, acted)
        self._acted_rows[self._slots(policy, steps)[acted]] = rows[acted] % self._capacity
        self.stored += new_steps - np.bincount(policy[lost], minlength=len(sizes))

        self._first_entry[slots], _ = _count_on(self._entries, sizes, lengths)
        self._length[slots] = 0  # nothing to carry over if the pool grows
        self._fit_pool()
        self._length[slots] = lengths
        fragment.observations.copy_to(self._observations(slots))
        return new_steps

    def _match_columns(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Make room for new columns, and return these with any that they leave out."""
        kept = self._columns
        for name, column in columns.items():
            if name not in kept:
                kept[name] = np.zeros((len(self._length), *column.shape[1:]), column.dtype)
                if name == "answer" and "mean_field" in kept:
                    kept[name][:] = kept["mean_field"]
        implied = {
            "waited": np.zeros(1, np.int32),
            "answer": columns.get("mean_field", np.zeros(0)),
        }
        return {name: implied[name] for name in implied.keys() & kept} | columns

    def _fit_pool(self) -> None:
        """Grow the pool if the rows kept need more entries than it has."""
        kept = np.minimum(self._rows, self._capacity)
        oldest = self._slots(np.arange(len(kept)), self._rows - kept)
        needed = (self._entries - self._first_entry[oldest]).max()
        if needed > self._pool_size:
            slots = np.flatnonzero(self._length)
            old = self._observations(slots)
            self._make_pool(int(needed * min(16, 1.25 * self._capacity / kept.max())))
            old.copy_to(self._observations(slots))

    def sample(self, members: np.ndarray, ages: np.ndarray, device: torch.device) -> Trajectories:
        """Starting at `ages` [members, samples]: 0 is the newest step, `stored` - 1 the oldest."""
        columns, length = self._columns, self._spec.experience.steps
        slots, *per_step = _follow(
            self._acted_rows,
            self._capacity,
            members,
            self._steps[members, None] - 1 - ages,
            tuple(
                columns[name] for name in ("acts", "action", "probability", "reward", "terminal")
            ),
            columns.get("waited"),
            length,
            self._spec.learning.gamma,
        )

        def rows_of(name: str, time: int) -> Tensor:
            return to_device(take_rows(columns[name], slots[time]), device)

        def timestep(time: int) -> Timestep:
            observation = StackedRows(self._observations(slots[time]), self._spec.kind.inputs)
            forbidden = rows_of("forbidden", time) if "forbidden" in columns else None
            if "mean_field" not in columns:
                return Timestep(observation, torch.empty(*ages.shape, 0, device=device), forbidden)
            return Timestep(observation, rows_of("mean_field", time), forbidden)

        def answer(time: int) -> Tensor:
            return (
                rows_of("answer", time + 1) if "answer" in columns else steps[time + 1].mean_field
            )

        steps = Lazy(length + 1, timestep)
        tensors = (to_device(each, device) for each in per_step)
        return Trajectories(steps, *tensors, Lazy(length, answer))  # type: ignore[call-arg, arg-type]

    def get_state(self, policy: int) -> dict[str, np.ndarray]:
        """One policy's rows, oldest first."""
        rows = np.arange(max(self._rows[policy] - self._capacity, 0), self._rows[policy])
        if not len(rows):
            return {}
        slots = self._slots(policy, rows)
        packed = self._observations(slots).packed()
        state = {name: column.take(slots, axis=0) for name, column in self._columns.items()}
        return state | {"length": self._length[slots], "index": packed.index, "value": packed.value}

    def add_state(self, policy: int, state: dict[str, np.ndarray]) -> None:
        """Append saved rows: the newest, if they do not all fit."""
        if state:
            columns, newest = dict(state), np.s_[-self._capacity :]
            rows = Rows.in_order(*(columns.pop(name) for name in ("length", "index", "value")))[
                newest
            ]
            sizes = len(rows.start) * (np.arange(len(self._rows)) == policy)
            self.append(
                Fragment(sizes, rows, {name: each[newest] for name, each in columns.items()})
            )


@kernel(nogil=True)
def _locate(
    slots: np.ndarray,
    first_entry: np.ndarray,
    lengths: np.ndarray,
    capacity: int,
    pool_size: int,
    pool_stride: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Where the entries of some rows start in the pool, and how many they are."""
    start, length = np.empty(len(slots), np.int64), np.empty(len(slots), np.int64)
    for at, slot in enumerate(slots):
        start[at] = slot // capacity * pool_stride + first_entry[slot] % pool_size
        length[at] = lengths[slot]
    return start, length


@kernel(nogil=True)
def _follow(
    acted_rows: np.ndarray,
    capacity: int,
    members: np.ndarray,
    steps: np.ndarray,
    columns: tuple[np.ndarray, ...],
    waited: np.ndarray | None,
    length: int,
    gamma: float,
) -> tuple[np.ndarray, ...]:
    """From `steps` [members, samples], on for `length` steps or up to a boundary.

    Returns the rows' slots [length + 1, members, samples], and the tensors of `Trajectories`.
    """
    acts, action, probability, reward, terminal = columns
    shape = (length, *steps.shape)
    slots = np.empty((length + 1, *steps.shape), np.int64)
    actions, taken = np.zeros(shape, np.int64), np.zeros(shape, np.bool_)
    probabilities, discounts = np.ones(shape, np.float32), np.ones(shape, np.float32)
    rewards = np.zeros(shape, np.float32)
    for at, member in enumerate(members):
        ring = member * capacity
        for sample in range(steps.shape[1]):
            slots[0, at, sample] = ring + acted_rows[ring + steps[at, sample] % capacity]
        for time in range(length):
            for sample in range(steps.shape[1]):
                here, slot = (time, at, sample), slots[time, at, sample]
                if time == 0 or acts[slot]:
                    taken[here], actions[here] = True, action[slot]
                    probabilities[here] = probability[slot]
                    slot = slot + 1 if slot + 1 < ring + capacity else ring
                    rewards[here], discounts[here] = reward[slot], gamma * (not terminal[slot])
                    if waited is not None:
                        discounts[here] *= gamma ** waited[slot]
                slots[time + 1, at, sample] = slot
    return slots, actions, probabilities, rewards, discounts, taken


def _count_on(
    counters: np.ndarray, sizes: np.ndarray, amounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Add rows' amounts to their policies' counters.

    Returns each row's counter before its own amount, and each policy's sum.
    """
    running = np.concatenate([[0], amounts.cumsum()])
    at_ends = running[np.concatenate([[0], sizes.cumsum()])]
    before = running[:-1] + np.repeat(counters - at_ends[:-1], sizes)
    counters += np.diff(at_ends)
    return before, np.diff(at_ends)

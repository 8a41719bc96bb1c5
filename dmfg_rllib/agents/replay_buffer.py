"""Experience, as it travels from a rollout (`Fragment`) and as each policy keeps it."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from dmfg_rllib.agents.losses import Batch, Timestep
from dmfg_rllib.agents.policy_spec import PolicySpec
from dmfg_rllib.kernels.compiling import kernel
from dmfg_rllib.kernels.sparse import Rows, index_type
from dmfg_rllib.kernels.stacked_rows import StackedRows
from dmfg_rllib.mean_field.shares import mean_of

NO_ACTION = -1


@dataclass(frozen=True, slots=True)
class Fragment:
    """The steps of one stack's policies: policy by policy, game by game, then in time order.

    A row is what an agent had at step t, and what it then did. If it did something, the next row
    is the result, so each observation is stored once. The columns are:

    counts       its neighbours' signals at t - 1, if its algorithm uses them
    forbidden    its action mask, if the game has masks
    reward       earned on the way here
    terminal     whether the return ended here
    action       or NO_ACTION, in the last row of a life, a game or a fragment
    probability  of that action

    If an agent waits between actions, the next row is where it acts again, and `reward` is the
    discounted sum on the way. Two more columns then tell of the action before:

    waited       the steps that passed, beyond one; 0 if the column is missing
    answer       its neighbours' signals at that action's own step; `counts` if it is missing
    """

    sizes: np.ndarray  # rows for each policy
    observations: Rows
    columns: dict[str, np.ndarray]
    crowding: np.ndarray | None = None  # `crowding_sums`, if the policies use them
    return_lengths: np.ndarray | None = None  # likewise; [policies, agents that share each]

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(self.columns["action"] != NO_ACTION))

    def packed(self) -> "Fragment":
        """Without other stacks' observations, for sending to another process."""
        return replace(self, observations=self.observations.packed())


class ReplayBuffer:
    """A ring of rows for each policy, and a ring of their observations' entries."""

    def __init__(self, design: PolicySpec, policies: int, capacity: int) -> None:
        self._design, self._capacity = design, capacity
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
        self._pool_size, self._pool_stride = size, size + self._design.kind.inputs
        total = len(self._rows) * self._pool_stride
        self._index = np.zeros(total, index_type(self._design.kind.inputs))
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
        lost = (rows >= self._capacity) & (self._columns["action"][slots] != NO_ACTION)
        for name, column in columns.items():
            self._columns[name][slots] = column

        acted = fragment.columns["action"] != NO_ACTION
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
                if name == "answer" and "counts" in kept:
                    kept[name][:] = kept["counts"]
        implied = {"waited": np.zeros(1, np.int32), "answer": columns.get("counts", np.zeros(0))}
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

    def batch(
        self, members: np.ndarray, ages: np.ndarray, offsets: np.ndarray | float = 0
    ) -> Batch:
        """Samples by age [members, samples]: 0 is the newest step, `stored` - 1 the oldest.

        `offsets` [members] are taken off each reward.
        """
        settings, columns = self._design.learning, self._columns
        first, last, reward, discount = _follow(
            self._acted_rows,
            self._capacity,
            members,
            self._steps[members, None] - 1 - ages,
            columns["action"],
            columns["reward"],
            offsets + np.zeros(len(members)),
            columns["terminal"],
            columns.get("waited"),
            self._design.target_steps,
            settings.gamma,
        )
        later, answers = self._moment(last), "answer" if "answer" in columns else "counts"
        return Batch(
            now=self._moment(first),
            action=torch.from_numpy(columns["action"].take(first).astype(np.int64)),
            probability=torch.from_numpy(columns["probability"].take(first)),
            mean=later.last_mean
            if self._design.target_steps == 1 and answers == "counts"
            else self._mean(self._slots(members[:, None], first + 1), answers),
            reward=torch.from_numpy(reward),
            discount=torch.from_numpy(discount),
            later=later,
        )

    def _mean(self, slots: np.ndarray, column: str = "counts") -> torch.Tensor:
        if self._design.source == "none":
            return torch.empty(*slots.shape, 0)
        return mean_of(self._columns[column], self._design.blocks, slots)

    def _moment(self, slots: np.ndarray) -> Timestep:
        masks = self._columns.get("forbidden")
        forbidden = None if masks is None else torch.from_numpy(masks.take(slots, axis=0))
        rows = StackedRows(self._observations(slots), self._design.kind.inputs)
        return Timestep(rows, self._mean(slots), forbidden)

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
    action: np.ndarray,
    reward: np.ndarray,
    offsets: np.ndarray,
    terminal: np.ndarray,
    waited: np.ndarray | None,
    most_steps: int,
    gamma: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """From `steps` [members, samples], on for n <= `most_steps` steps, while there are actions.

    Returns the slots of steps t and t + n, sum_k gamma^k r[t+k], and gamma^n or, at a death, 0.
    The steps that an agent waited count in the powers of gamma, and not in `most_steps`.
    """
    first, last = np.empty(steps.shape, np.int64), np.empty(steps.shape, np.int64)
    total, discount = np.empty(steps.shape, np.float32), np.empty(steps.shape, np.float32)
    for at, member in enumerate(members):
        ring = member * capacity
        for sample in range(steps.shape[1]):
            first[at, sample] = ring + acted_rows[ring + steps[at, sample] % capacity]
        for sample in range(steps.shape[1]):
            slot, earned, weight = first[at, sample], 0.0, 1.0
            for taken in range(1, most_steps + 1):
                slot = ring + (slot + 1) % capacity
                earned += weight * (reward[slot] - offsets[at])
                weight *= gamma
                if waited is not None:
                    weight *= gamma ** waited[slot]
                if taken == most_steps or action[slot] == NO_ACTION:
                    break
            last[at, sample], total[at, sample] = slot, earned
            discount[at, sample] = weight * (not terminal[slot])
    return first, last, total, discount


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

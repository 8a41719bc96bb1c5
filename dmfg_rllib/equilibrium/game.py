"""The definition of a finite mean-field game.

Shapes in this package are written with T time steps, K types, S states and A actions.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dmfg_rllib.equilibrium import tables
from dmfg_rllib.equilibrium.tables import Axis, Floats, Kernel
from dmfg_rllib.errors import InputError

MAX_TABLE_ENTRIES = 10_000_000
"""The most entries, time steps x states x actions over all types, in a policy or a Q table."""
MAX_STORED_PROBABILITIES = 200_000_000
"""The most transition probabilities held at once, over all time steps and types."""
NEGLIGIBLE_WEIGHT = 1e-8
"""An endless game is followed until the discount has fallen to this."""

Rule = Callable[[int, Floats], Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class AgentType:
    """The rules for one kind of agent.

    `rewards` and `transitions` are each a fixed table, or a function `(time, mean_field)` that
    returns one.
    """

    actions: int | Sequence[str]
    """The number of actions, or their names."""
    initial: ArrayLike
    """[S]: the distribution of the first state."""
    rewards: ArrayLike | Rule
    """[S, A]."""
    transitions: ArrayLike | sparse.sparray | Rule
    """[S, A, S], the next state last; or a sparse [S * A, S] with row `state * A + action`."""
    share: float = 1.0
    """How numerous this type is, relative to the others."""


class FiniteGame:
    """A mean-field game with finitely many states and actions.

    Given one `AgentType`, its rules see the distribution of states [S] as the mean field. Given
    a mapping from names to types, they see one distribution per type, [K, S], in that order.

    `horizon` is the number of steps at which agents act. Without one the game is endless: it
    needs a `discount` below 1, and its rules are always called with time 0.
    """

    def __init__(
        self,
        types: AgentType | Mapping[str, AgentType],
        *,
        horizon: int | None = None,
        discount: float = 1.0,
        states: Sequence[str] | None = None,
    ) -> None:
        self._is_typed = isinstance(types, Mapping)
        named: Mapping[str, Any] = types if isinstance(types, Mapping) else {"agent": types}
        if not named or not all(isinstance(each, AgentType) for each in named.values()):
            raise InputError("A game needs an AgentType, or a mapping from names to AgentTypes.")
        _check_timing(horizon, discount)
        self.horizon = horizon
        self.discount = float(discount)
        self.type_names = tuple(named)
        self._types: tuple[AgentType, ...] = tuple(named.values())
        self._suffixes = [f" of type {name!r}" if self._is_typed else "" for name in named]

        first_initial = np.asarray(self._types[0].initial, dtype=object)
        self.time_axis = Axis("time", range(self.policy_steps))
        self.state_axis = _axis("state", first_initial.size if states is None else states)
        self.action_axes = tuple(_axis("action", each.actions) for each in self._types)
        self.num_states = len(self.state_axis.labels)
        self.num_actions = tuple(len(axis.labels) for axis in self.action_axes)
        self._check_table_size(self.policy_steps)

        self.shares = _shares([each.share for each in self._types])
        """[K]: each type's part of the population."""
        self.initial = self.distribution_per_type(
            [each.initial for each in self._types], "The initial distribution"
        )
        """[K, S]."""

        next_state = Axis("next state", self.state_axis.labels)
        self._rewards, self._transitions = [], []
        for each, actions, suffix in zip(
            self._types, self.action_axes, self._suffixes, strict=True
        ):
            axes = (self.state_axis, actions)
            self._rewards.append(_checked(each.rewards, tables.numbers, axes, f"Rewards{suffix}"))
            self._transitions.append(
                _checked(
                    each.transitions, tables.kernel, (*axes, next_state), f"Transitions{suffix}"
                )
            )

        # Trying each rule now reports most mistakes at the line that defines the game.
        self._probabilities_per_step = 0
        for kind, each in enumerate(self._types):
            self.rewards(kind, 0, self.initial)
            if callable(each.transitions):
                self._probabilities_per_step += self.transitions(kind, 0, self.initial).size
        self.check_size(self.policy_steps)

    @property
    def policy_steps(self) -> int:
        """T in a policy [T, S, A]: the horizon, or 1 for the stationary play of an endless game."""
        return self.horizon or 1

    def steps_until(self, weight: float = NEGLIGIBLE_WEIGHT) -> int:
        """The horizon, or the steps after which an endless game's discount is below `weight`."""
        if self.horizon is not None or self.discount == 0:
            return self.policy_steps
        return math.ceil(math.log(weight) / math.log(self.discount))

    def rewards(self, kind: int, time: int, mean_field: Floats) -> Floats:
        """[S, A] for the type numbered `kind`, under the mean field [K, S]."""
        return self._rewards[kind](time if self.horizon else 0, self.as_seen(mean_field))

    def transitions(self, kind: int, time: int, mean_field: Floats) -> Kernel:
        """[S * A, S] for the type numbered `kind`, under the mean field [K, S]."""
        return self._transitions[kind](time if self.horizon else 0, self.as_seen(mean_field))

    def has_fixed_transitions(self, kind: int) -> bool:
        return not callable(self._types[kind].transitions)

    def as_seen(self, mean_field: Floats) -> Floats:
        """The mean field [K, S] in the shape that this game's rules take."""
        return mean_field if self._is_typed else mean_field[0]

    def per_type(self, given: Any, what: str) -> list[Any]:
        """One item per type, from a mapping by name; a game of one type also takes the item."""
        if not isinstance(given, Mapping) and len(self.type_names) == 1:
            return [given]
        if not isinstance(given, Mapping) or set(given) != set(self.type_names):
            raise InputError(f"{what} must be a mapping with the keys {list(self.type_names)}.")
        return [given[name] for name in self.type_names]

    def distribution_per_type(self, rows: Sequence[Any], what: str) -> Floats:
        """[K, S] from one distribution of states per type, checked."""
        return np.stack(
            [
                tables.distributions(row, [self.state_axis], what + suffix)
                for row, suffix in zip(rows, self._suffixes, strict=True)
            ]
        )

    def check_policy(self, kind: int, value: Any, *leading: Axis) -> Floats:
        """`value` as a checked policy [*leading, S, A] of the type numbered `kind`."""
        axes = (*leading, self.state_axis, self.action_axes[kind])
        return tables.distributions(value, axes, f"The policy{self._suffixes[kind]}")

    def check_size(self, steps: int) -> None:
        """Refuse to follow this game for more steps than fit the limits on memory."""
        self._check_table_size(steps)
        stored = steps * self._probabilities_per_step
        if stored > MAX_STORED_PROBABILITIES:
            raise InputError(
                f"{steps:,} steps of these transitions hold {stored:,} probabilities; the limit is "
                f"{MAX_STORED_PROBABILITIES:,}. Return a sparse matrix, or give a fixed table."
            )

    def _check_table_size(self, steps: int) -> None:
        entries = steps * self.num_states * sum(self.num_actions)
        if entries > MAX_TABLE_ENTRIES:
            raise InputError(
                f"{steps:,} steps x {self.num_states:,} states x {sum(self.num_actions):,} actions "
                f"is {entries:,} entries; the limit is {MAX_TABLE_ENTRIES:,}."
            )


def _checked(given: Any, check: Callable[..., Any], axes: Sequence[Axis], what: str) -> Rule:
    """A rule whose every result is valid. A fixed table is checked only once."""
    if not callable(given):
        table = check(given, axes, what)
        return lambda time, mean_field: table

    def rule(time: int, mean_field: Floats) -> Any:
        try:
            value = given(time, mean_field.copy())  # the user's function may write to it
        except Exception as error:
            raise InputError(
                f"{what} at time {time}: the function of (time, mean_field) raised {error!r}."
            ) from error
        return check(value, axes, f"{what} at time {time}")

    return rule


def _check_timing(horizon: Any, discount: Any) -> None:
    if horizon is not None and not (isinstance(horizon, Integral) and int(horizon) >= 1):
        raise InputError(f"The horizon must be a whole number, 1 or more, not {horizon!r}.")
    if not (isinstance(discount, Real) and 0 <= float(discount) <= 1):
        raise InputError(f"The discount must be between 0 and 1, not {discount!r}.")
    if horizon is None and discount == 1:
        raise InputError("A game needs a horizon, or a discount below 1.")


def _axis(noun: str, given: Any) -> Axis:
    if isinstance(given, Integral) and int(given) >= 1:
        return Axis(noun, range(int(given)))
    if isinstance(given, list | tuple) and given:
        return Axis(noun, tuple(map(str, given)))
    raise InputError(f"Give the {noun}s as a positive number or a list of names, not {given!r}.")


def _shares(given: Sequence[Any]) -> Floats:
    if not all(isinstance(share, Real) and 0 < float(share) < math.inf for share in given):
        raise InputError(f"Each type's share must be a positive number, not {list(given)}.")
    return np.array(given, dtype=np.float64) / sum(given)

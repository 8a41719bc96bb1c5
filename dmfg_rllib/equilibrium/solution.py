"""What the solvers produce."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from dmfg_rllib.equilibrium.assessment import Assessment
from dmfg_rllib.equilibrium.tables import Floats

Outcome = Literal["converged", "cycle", "not an equilibrium", "iteration limit"]


class Iterate(NamedTuple):
    """One point that a method visits."""

    q: list[Floats]  # [T, S, A] per type
    mean_field: Floats  # [T, K, S]
    policies: list[Floats]  # [T, S, A] per type
    assessment: Assessment

    def distance(self, other: "Iterate") -> float:
        """The largest difference in any entry of Q or of the mean field."""
        pairs = zip([*self.q, self.mean_field], [*other.q, other.mean_field], strict=True)
        return float(max(np.abs(mine - theirs).max() for mine, theirs in pairs))


@dataclass(frozen=True, eq=False)
class Solution:
    """The result of `solve`. Tables are keyed by type; a game's only type is called "agent".

    In an endless game the tables are stationary, and T is 1.
    """

    q: dict[str, Floats]
    """[T, S, A]."""
    policy: dict[str, Floats]
    """[T, S, A]."""
    mean_field: dict[str, Floats]
    """[T, S]: the type's distribution of states."""
    exploitability: float
    """What an agent would gain by a best response to the mean field that the policy makes."""
    outcome: Outcome
    cycle_length: int | None
    """The period with which Algorithm 1 repeats itself, if it does."""
    residuals: Floats
    """[iterations]: the largest change in Q or in the mean field."""
    exploitabilities: Floats
    """[iterations]."""

    @property
    def converged(self) -> bool:
        return self.outcome == "converged"

    @property
    def iterations(self) -> int:
        return len(self.residuals)

"""What a run's weights have learned from, there and in the runs that they came from."""

from collections.abc import Iterator
from contextlib import suppress

from dmfg_rllib.agents.assignment import assign_policies
from dmfg_rllib.config.settings import Settings
from dmfg_rllib.envs.recorded import Recorded
from dmfg_rllib.envs.settings import GameSettings
from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.checkpoint import Checkpoint


def lenders(settings: Settings) -> list[str]:
    """The runs that `weights_from` names."""
    return sorted({each.weights_from for each in settings.agents.values() if each.weights_from})


def _lineage(settings: Settings) -> Iterator[tuple[str, Settings]]:
    """The run itself, and those of its lenders and their lenders that can still be opened."""
    pending, known = [("", settings)], set[str]()
    while pending:
        yield (entry := pending.pop())
        for run in set(lenders(entry[1])) - known:
            known.add(run)
            with suppress(InputError):
                pending.append((run, Checkpoint.open(run).settings))


def require_unseen(name: str, settings: Settings, game: GameSettings) -> None:
    """Refuse to let `game` score the run with `settings` on data that it has learned from."""
    if not isinstance(game, Recorded):
        return
    for lender, run in _lineage(settings):
        if seen := game.seen_in(run.practice_game()):
            plans = assign_policies(run.game.spec, run.algo, run.learning, run.agents)
            if not all(plan.frozen for plan in plans.values()):
                how = f"has weights from {lender}, which trained" if lender else "trained"
                raise InputError(f"{name} {how} on {seen}, and cannot be scored on that.")

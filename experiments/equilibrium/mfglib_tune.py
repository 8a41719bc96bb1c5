"""Tune MFGLib's solvers on one game, for the fewest iterations to one exploitability.

Each solver is searched over MFGLib's own space with its own sampler, Optuna's TPE. The best
trial goes into results/mfglib_tuned.json, where `mfglib_time.py` finds it.

Run it in an environment that has `mfglib==0.3.0`.
"""

import argparse
import json
import math
from pathlib import Path

import optuna
import torch
from mfglib import alg
from mfglib.env import Environment

GAMES = ["left-right", "rock-paper-scissors", "beach-bar", "susceptible-infected"]
SOLVERS = {
    "OnlineMirrorDescent": alg.OnlineMirrorDescent(),
    "PriorDescent": alg.PriorDescent(),
    "FictitiousPlay": alg.FictitiousPlay(),
    # By default its projections are only as exact as the target, which can keep it from there.
    "OccupationMeasureInclusion": alg.OccupationMeasureInclusion(osqp_atol=1e-8, osqp_rtol=1e-8),
    "MFOMO": alg.MFOMO(),
}
TUNED = Path(__file__).parent / "results" / "mfglib_tuned.json"


def environment(game: str) -> Environment:
    return getattr(Environment, game.replace("-", "_"))()


def configured(solver: str, settings: dict[str, object]) -> object:
    """The solver exactly as the trial with these settings built it."""
    return SOLVERS[solver]._init_tuner_instance(optuna.trial.FixedTrial(settings))


def tune(game: str, solver: str, target: float, limits: argparse.Namespace) -> dict[str, object]:
    env = environment(game)

    def cost(trial: optuna.Trial) -> float:
        """The iterations used, then how near the trial came, so that failures guide the search."""
        instance = SOLVERS[solver]._init_tuner_instance(trial)
        _, scores, _ = instance.solve(env, max_iter=limits.iterations, atol=target, rtol=None)
        best = min(scores)
        trial.set_user_attr("outcome", {"iterations": len(scores) - 1, "exploitability": best})
        return len(scores) + (best / target if best <= target else 1 + math.log(best / target))

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    # Extreme settings make some solvers raise; such a trial just counts as failed.
    study.optimize(cost, n_trials=limits.trials, timeout=limits.seconds, catch=(Exception,))
    return {
        "trials": len(study.trials),
        "iteration_limit": limits.iterations,
        "settings": study.best_params,
        **study.best_trial.user_attrs["outcome"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", choices=GAMES)
    parser.add_argument("target", type=float)
    parser.add_argument("--solvers", nargs="+", choices=SOLVERS, default=list(SOLVERS))
    parser.add_argument("--iterations", type=int, default=100, help="per trial")
    parser.add_argument("--trials", type=int, default=100, help="per solver")
    parser.add_argument("--seconds", type=float, default=15, help="per solver")
    options = parser.parse_args()
    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for solver in options.solvers:
        best = tune(options.game, solver, options.target, options)
        print(options.game, options.target, solver, best, flush=True)
        tuned = json.loads(TUNED.read_text()) if TUNED.exists() else {}
        tuned.setdefault(options.game, {}).setdefault(str(options.target), {})[solver] = best
        TUNED.write_text(json.dumps(tuned, indent=1) + "\n")


if __name__ == "__main__":
    main()

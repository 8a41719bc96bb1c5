"""Print MFGLib's exploitability of random policies, as test data.

In an environment that has `mfglib==0.3.0`:

    python experiments/equilibrium/mfglib_reference.py > tests/equilibrium/mfglib_reference.json
"""

import json

import mfglib.alg  # before mfglib.scoring, which cannot be imported first
import numpy as np
import torch
from mfglib.scoring import exploitability_score
from mfglib_tune import GAMES, environment

CONCENTRATIONS = [0.1, 0.3, 1.0, 1.0, 3.0]  # from nearly pure policies to nearly uniform ones


def score(game: str, policy: np.ndarray, precision: torch.dtype) -> float:
    torch.set_default_dtype(precision)
    return exploitability_score(environment(game), torch.tensor(policy, dtype=precision))


def main() -> None:
    rng = np.random.default_rng(0)
    cases = []
    for game in GAMES:
        env = environment(game)
        for concentration in CONCENTRATIONS:
            drawn = rng.dirichlet([concentration] * env.n_actions, (env.T + 1, env.n_states))
            # Multiples of 1/256 are short to write, and exact in either precision.
            policy = rng.multinomial(256, drawn) / 256
            scores = {
                "float32": score(game, policy, torch.float32),
                "float64": score(game, policy, torch.float64),
            }
            cases.append(json.dumps({"game": game, **scores, "policy": policy.tolist()}))
    source = (
        f"exploitability_score of MFGLib {mfglib.__version__} with torch {torch.__version__}, "
        "made by experiments/equilibrium/mfglib_reference.py"
    )
    print(f'{{"source": {json.dumps(source)}, "cases": [', ",\n".join(cases), "]}", sep="\n")


if __name__ == "__main__":
    main()

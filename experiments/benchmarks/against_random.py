"""All algorithms on all grid games: `python against_random.py [STEPS [GAME]...]`."""

import sys
import tempfile

from commands import evaluate, print_table, train

GAMES = ("battle", "combined-arms", "gather", "tiger-deer")
ALGORITHMS = ("dmfg-ql", "dmfg-ac", "mfq", "mfac", "il")


def row(game, algo, steps):
    with tempfile.TemporaryDirectory() as run:
        train(game, run, "--algo", algo, "--set", f"agent_steps={steps}")
        match = evaluate(run, "random", "--games", 40)["opponents"][0]
    rewards = f"{match['reward']:.1f} to {match['opponent_reward']:.1f}"
    survivors = f"{match['survivors']:.1f} to {match['opponent_survivors']:.1f}"
    return [game, algo, match["wins"], rewards, survivors]


if __name__ == "__main__":
    steps = int(sys.argv[1]) if sys.argv[1:] else 3_000_000
    header = ["Game", "Algorithm", "Wins of 40", "Reward per agent", "Survivors"]
    print_table(
        header, (row(game, algo, steps) for game in sys.argv[2:] or GAMES for algo in ALGORITHMS)
    )

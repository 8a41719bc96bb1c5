"""Ray Tune's own interface on our configs: `python plain_tuner.py [FOLDER]`."""

import sys
from pathlib import Path

from ray import tune

from dmfg_rllib import DMFGQLConfig, start_ray

start_ray()  # on loopback only; left to itself, Tune would start a Ray that is open to the network

config = (
    DMFGQLConfig()
    .environment("battle", env_config={"map_size": 16, "max_steps": 50})
    .training(lr=tune.grid_search([3e-4, 3e-3]))
    .evaluation(evaluation_interval=1, opponents=["scripted"])
)
results = tune.Tuner(
    config.algo_class,
    param_space=config,
    tune_config=tune.TuneConfig(metric="evaluation/result", mode="max"),
    run_config=tune.RunConfig(
        storage_path=str(Path(sys.argv[1] if sys.argv[1:] else "runs").absolute()),
        stop={"training_iteration": 5},
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        verbose=1,
    ),
).fit()

best = results.get_best_result()
print(f"Best lr: {best.config['lr']}. Try: dmfg evaluate {best.checkpoint.path} scripted")

import os
import sys
from pathlib import Path

import pytest
import torch
from helpers import TINY, dmfg
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

torch.set_num_threads(1)

EXAMPLES = Path(__file__).parents[1] / "experiments" / "examples"
sys.path.append(str(EXAMPLES))

# No test may join a cluster that the shell happens to name.
os.environ.pop("RAY_ADDRESS", None)
# Subprocesses and Ray workers import the test games too.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [str(Path(__file__).parent), str(EXAMPLES), os.environ.get("PYTHONPATH")])
)


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run of a small Battle. Tests must not change it."""
    run = tmp_path_factory.mktemp("runs") / "tiny"
    assert dmfg("train", "battle", "--games", 8, "--out", run, *TINY).status == 0
    return run


@pytest.fixture(scope="module")
def local_ray():
    import ray

    from dmfg_rllib import start_ray

    start_ray(num_cpus=4)
    yield
    ray.shutdown()


@pytest.fixture
def examples():
    """The folder of the examples, whose modules can be named here and in Ray's workers."""
    return EXAMPLES

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture(autouse=True, scope="session")
def _isolated():
    if not os.environ.get("DMFG_ISOLATED"):
        pytest.skip("needs a private network namespace, which cluster/isolated.sh could not make")


@dataclass
class Cluster:
    state: Path
    environment: dict
    address = "http://127.0.0.1:8265"


@pytest.fixture(scope="module")
def two_nodes():
    """A head without CPUs, so that every runner and shard lands on the worker."""
    # Not under tmp_path: Ray's socket paths must stay short.
    with tempfile.TemporaryDirectory(prefix="dmfg") as state:
        variables = {
            "DMFG_CLUSTER_DIR": state,
            "DMFG_WORKER_CPUS": "3",
            "RAY_AUTH_TOKEN_PATH": f"{state}/token",
        }
        environment = os.environ | variables
        environment.pop("PYTHONPATH")  # jobs must bring their own code
        script = REPOSITORY / "cluster" / "local.sh"
        subprocess.run([script, "start"], env=environment, check=True)
        yield Cluster(Path(state), environment)
        subprocess.run([script, "stop"], env=environment, check=True)

import os
import subprocess

import pytest
from helpers import DMFG, TINY, summary

pytestmark = pytest.mark.cluster


def test_a_private_ray_starts_without_a_home_to_keep_its_token_in(tmp_path):
    (tmp_path / "home").touch()  # unlike permissions, a file stops root too
    environment = {name: value for name, value in os.environ.items() if "RAY_AUTH" not in name}
    words = ["train", "battle", "--games", "4", "--out", tmp_path / "run", "--set", "runners=1"]
    subprocess.run(
        [*DMFG, *words, *TINY], env=environment | {"HOME": tmp_path / "home"}, check=True
    )
    assert summary(tmp_path / "run")["finished"]

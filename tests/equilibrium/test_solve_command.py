import json
import re
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from dmfg_rllib.cli.solve import solve
from dmfg_rllib.errors import InputError

MANUAL = Path(__file__).parents[2] / "docs" / "equilibria.md"


def run(*arguments):
    app = typer.Typer()
    app.command()(solve)
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_json():
    result = json.loads(run("left-right", "--json"))
    assert result["converged"] is True
    assert result["exploitability"] < 1e-5
    assert result["mean_field"] == pytest.approx([0, 2 / 3, 1 / 3], abs=1e-4)
    assert len(result["residuals"]) == result["iterations"]


def test_tables_come_by_type():
    result = json.loads(run("taxis-and-vans", "--tables"))
    assert np.shape(result["q"]["taxi"]) == (1, 3, 3)
    assert result["policy"]["van"] == [[[0, 1]] * 3]
    assert result["flow"]["van"] == [result["mean_field"]["van"]]


def test_a_cycle_is_reported():
    assert json.loads(run("left-right", "--method", "algorithm-1", "--json"))["converged"] is False
    assert "Not converged: it cycles" in run("left-right", "--method", "algorithm-1")


def test_settings_reach_the_game():
    assert len(json.loads(run("beach-bar", "--set", "game.places=5", "--json"))["mean_field"]) == 5
    with pytest.raises(InputError, match="KEY=VALUE"):
        run("beach-bar", "--set", "places")


def test_the_game_in_the_manual(tmp_path, monkeypatch):
    example = re.search(r"```python\n(# roads\.py.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "roads.py").write_text(example[1])
    monkeypatch.syspath_prepend(tmp_path)
    # The bridge costs 1 + 3 x and the tunnel 2 + (1 - x), which are equal at x = 1/2.
    assert "0.5000  bridge\n  0.5000  tunnel" in run("roads:game")


def test_a_plot_is_drawn_but_never_over_a_file(tmp_path):
    path = tmp_path / "convergence.png"
    run("susceptible-infected", "--plot", path)
    with Image.open(path) as picture:
        assert np.ptp(np.asarray(picture.convert("L"))) > 0
    with pytest.raises(InputError, match="already exists"):
        run("left-right", "--plot", path)


@pytest.mark.parametrize(("name", "complaint"), [("a.txt", "png"), ("no/a.png", "does not exist")])
def test_a_bad_plot_path_is_refused_before_solving(tmp_path, name, complaint):
    with pytest.raises(InputError, match=complaint):
        run("no-such-game", "--plot", tmp_path / name)

"""Studies on real Ray, and the reports on them."""

import csv
import json
import re
import shutil

import pytest
from helpers import changed_policies, dmfg, saved, summary

NAUGHTY = "=<script>$\\x$"
DESIGN = {"algos": ["dmfg-ql"], "arms": {NAUGHTY: {"algo": "il"}}, "seeds": 2, "games": 6}


@pytest.fixture(scope="module")
def finished(write_study, tmp_path_factory, local_ray):
    file, out = write_study(DESIGN), tmp_path_factory.mktemp("done") / "study"
    answer = dmfg("study", file, "--out", out)
    assert answer.status == 0, answer.err
    return file, out


@pytest.fixture
def study(finished, tmp_path):
    return finished[0], shutil.copytree(finished[1], tmp_path / "study")


def stamps(folder):
    files = [*folder.glob("runs/*/*/summary.json"), *folder.glob("results/*")]
    return {str(file.relative_to(folder)): file.stat().st_mtime_ns for file in files}


def rows(folder, table):
    answer = dmfg("report", folder)
    assert answer.status == 0, answer.err
    return list(csv.DictReader((folder / "report" / f"{table}.csv").read_text().splitlines()))


def test_a_studys_match_is_the_one_that_evaluate_plays(study):
    _, out = study
    [row] = (
        row
        for row in rows(out, "matches")
        if (row["player"], row["opponent"], row["seed"]) == ("dmfg-ql", f"'{NAUGHTY}", "2")
    )
    mine = out / "runs" / "dmfg-ql" / "seed-2"
    [theirs] = set(out.glob("runs/*/seed-2")) - {mine}
    match = dmfg("evaluate", mine, theirs, "--games", 6, "--seed", 2, "--json").json["opponents"][0]
    for key in ("wins", "draws", "losses", "reward", "opponent_reward"):
        assert float(row[key]) == pytest.approx(match[key])


def test_run_again_it_does_only_what_is_missing(study):
    file, out = study
    before, lost = stamps(out), out / "runs" / "dmfg-ql" / "seed-2"
    assert "0 of 4 runs" in dmfg("study", file, "--out", out).err
    assert stamps(out) == before

    weights = saved(lost)
    shutil.rmtree(lost / "checkpoints")
    assert "lost its checkpoints" in dmfg("study", file, "--out", out).err
    shutil.rmtree(lost)
    assert "1 of 4 runs" in dmfg("study", file, "--out", out).err
    assert not changed_policies(weights, saved(lost))
    redone = sorted(
        re.sub(r"-\w+\.json", "", name) for name, _ in stamps(out).items() - before.items()
    )
    results = ["results/inspect", "results/meet", "results/meet"]
    assert redone == [*results, "runs/dmfg-ql/seed-2/summary.json"]


def test_a_higher_limit_goes_on_and_other_changes_are_refused(study):
    file, out = study
    for change, message in (
        ("games=4", "past the new limit"),
        ("learning.lr=1", "learning.lr = 1"),
    ):
        answer = dmfg("study", file, "--out", out, "--set", change)
        assert (answer.status, message in answer.err) == (2, True), answer.err
    assert dmfg("study", file, "--out", out, "--set", "games=12", "--seeds", 1).status == 0
    assert [summary(run)["games"] for run in sorted(out.glob("runs/dmfg-ql/*"))] == [12, 8]
    assert [float(row["games"]) for row in rows(out, "runs")] == [12, 12]


def test_a_failed_run_stops_no_other_and_the_report_says_what_is_missing(
    write_study, tmp_path, local_ray
):
    arms = {"sound": {}, "wild": {"learning.lr": 1e30}}
    answer = dmfg("study", write_study({"arms": arms, "seeds": 1, "games": 2}), "--out", tmp_path)
    assert answer.status == 1
    assert "NaN" in answer.err
    assert [row["arm"] for row in rows(tmp_path, "runs")] == ["sound"]
    assert "3 results are missing" in (tmp_path / "report" / "report.html").read_text()


def test_the_page_stands_alone_and_keeps_names_as_text(study):
    _, out = study
    shutil.rmtree(out / "runs")
    assert len(rows(out, "comparisons")) == 3
    page = (out / "report" / "report.html").read_text()
    assert "<script" not in page
    assert "=&lt;script&gt;" in page
    assert "within noise" in page
    kinds = re.findall(r'(?:src|href)="([^;"]*)', page)
    assert sorted(kinds) == ["data:,", "data:image/gif", *["data:image/svg+xml"] * 3]
    assert (out / "report" / "learning.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("game", "measure"),
    [
        ({"name": "gather", "max_steps": 10}, "reward_difference"),
        ({"name": "tiger-deer", "map_size": 20, "max_steps": 10}, "reward_difference"),
        ({"name": "beach-bar", "agents": 4}, "exploitability_difference"),
    ],
)
def test_other_contests(game, measure, write_study, tmp_path, local_ray):
    file = write_study({"algos": ["mfq", "il"], "seeds": 1, "games": 2}, {"game": game, "games": 2})
    answer = dmfg("study", file, "--out", tmp_path)
    assert answer.status == 0, answer.err
    found = [
        (row["player"], row["opponent"], row["measure"]) for row in rows(tmp_path, "comparisons")
    ]
    assert ("mfq", "il", measure) in found


def test_a_report_on_one_run(tiny_run, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    assert [row["opponent"] for row in rows(run, "matches")] == ["scripted", "random"]
    [row] = rows(run, "runs")
    assert float(row["agent_steps"]) == summary(run)["agent_steps"]
    assert 0 < float(row["disagreement"]) < 1
    rewards = [row for row in rows(run, "curves") if row["curve"] == "reward"]
    teams = summary(run)["teams"].values()
    assert float(rewards[-1]["value"]) == pytest.approx(sum(team["reward"] for team in teams) / 2)


def test_reports_that_are_refused(study, tmp_path):
    _, out = study

    def refusal(*words):
        answer = dmfg("report", *words)
        assert answer.status == 2
        return answer.err

    assert "no run" in refusal(tmp_path / "nothing")
    assert "holds no report" in refusal(out, "--out", out / "runs")
    (out / "runs" / "report.html").write_text("my own")
    assert "holds no report" in refusal(out, "--out", out / "runs")
    next(out.glob("results/meet-*")).write_text("{")
    assert "is damaged" in refusal(out)
    (out / "study.json").write_text(json.dumps({"format": 99}))
    assert "newer release" in refusal(out)

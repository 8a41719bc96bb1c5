"""The files in cluster/, as far as they can be checked without the systems they are for."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from dmfg_rllib.cli.main import app
from dmfg_rllib.config.layers import as_layer, merge
from dmfg_rllib.config.yaml_input import read_assignments
from dmfg_rllib.errors import InputError
from dmfg_rllib.runs.request import new_settings

ROOT = Path(__file__).parents[1]


def read(name):
    return (ROOT / name).read_text()


def parse_train(arguments):
    """The settings and --out that the real command line makes of these arguments."""
    command = typer.main.get_command(app).commands["train"]
    given = command.make_context("train", list(arguments)).params
    layer = merge(as_layer({"game": given["game"]}), read_assignments(given["assignments"]))
    return new_settings(layer), given["out"]


@pytest.fixture
def launcher():
    # With Ray's defaults filled in, as `ray up` would see it.
    return prepare_config(yaml.safe_load(read("cluster/launcher.yaml")))


@pytest.fixture
def rayjob():
    return yaml.safe_load(read("cluster/rayjob.yaml"))["spec"]


def test_launcher_fits_rays_schema(launcher):
    validate_config(launcher)
    with pytest.raises(jsonschema.ValidationError):
        validate_config(launcher | {"max_wrokers": 1})


def test_launcher_is_private_and_installs_nothing(launcher):
    assert launcher["auth_mode"] == "token"
    assert "security_group" not in launcher["provider"]
    assert "--dashboard-host=127.0.0.1" in launcher["head_start_ray_commands"][-1].split()
    for node in ("head", "worker"):
        assert "--disable-usage-stats" in launcher[f"{node}_start_ray_commands"][-1].split()
        assert launcher[f"{node}_setup_commands"] == []


def test_rayjob_has_the_cpus_and_the_volume_for_its_command(rayjob):
    program, command, *arguments = shlex.split(rayjob["entrypoint"])
    assert (program, command) == ("dmfg", "train")
    settings, out = parse_train(arguments)
    head = rayjob["rayClusterSpec"]["headGroupSpec"]
    (workers,) = rayjob["rayClusterSpec"]["workerGroupSpecs"]
    cpus = int(workers["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"])
    assert settings.runners + settings.shards <= workers["replicas"] * cpus
    for group in (head, workers):
        pod = group["template"]["spec"]
        (mount,), (volume,) = pod["containers"][0]["volumeMounts"], pod["volumes"]
        assert Path(out).is_relative_to(mount["mountPath"])
        assert volume["name"] == mount["name"]
        assert "persistentVolumeClaim" in volume


def test_rayjob_is_private_and_names_the_pinned_ray(rayjob):
    cluster = rayjob["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert f"ray=={cluster['rayVersion']}" in read("requirements.txt").splitlines()


@pytest.mark.skipif(os.geteuid() != 0, reason="the init container runs as root")
@pytest.mark.parametrize("volume", ["root's", "root's, with runs", "refuses chown"])
def test_rayjob_lets_its_user_write_to_a_volume_that_ignores_fsgroup(rayjob, volume, tmp_path):
    pod = rayjob["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    (init,) = pod["initContainers"]
    assert init["securityContext"] == {"runAsUser": 0, "runAsNonRoot": False}
    assert init["volumeMounts"] == pod["containers"][0]["volumeMounts"]
    tmp_path.chmod(0o777 if volume == "refuses chown" else 0o755)
    if volume == "root's, with runs":
        (tmp_path / "runs").mkdir(0o755)
    squashed = ["setpriv", "--bounding-set=-chown"] if volume == "refuses chown" else []
    subprocess.run([*squashed, *init["command"]], cwd=tmp_path, check=True)

    out = Path(parse_train(shlex.split(rayjob["entrypoint"])[2:])[1])
    user = int(re.search(r"^USER (\d+)", read("cluster/Dockerfile"), re.MULTILINE)[1])
    make = ["mkdir", out.relative_to(init["workingDir"])]
    subprocess.run(make, cwd=tmp_path, user=user, group=user, extra_groups=[], check=True)


def test_the_pods_run_where_the_image_can(rayjob):
    architecture = re.search(r"^FROM --platform=linux/(\w+)", read("cluster/Dockerfile"), re.M)[1]
    cluster = rayjob["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert group["template"]["spec"]["nodeSelector"] == {"kubernetes.io/arch": architecture}


def test_the_build_context_holds_what_the_dockerfile_copies():
    copies = re.findall(r"^COPY (.+) \S+$", read("cluster/Dockerfile"), re.MULTILINE)
    copied = set(" ".join(copies).split())
    assert copied == set(re.findall(r"^!(.+)$", read(".dockerignore"), re.MULTILINE))
    assert all((ROOT / name).exists() for name in copied)


def test_documented_commands_use_real_settings():
    text = (read("docs/deployment.md") + read("cluster/slurm.sh")).replace("\\\n", "")
    commands = re.findall(r"(?:slurm\.sh|-- train) (battle .+)", text)
    assert len(commands) >= 3
    for command in commands:
        parse_train(shlex.split(command))
    with pytest.raises(InputError):
        parse_train(["battle", "--set", "runers=4"])


def run_slurm_script(folder, driver, nodes=3, ray=":"):
    """Runs slurm.sh with stand-ins that record their token and arguments."""
    for name, body in {"ray": ray, "srun": ":", "dmfg": driver}.items():
        record = f'printf "%s\\n" "$RAY_AUTH_MODE" "$RAY_AUTH_TOKEN" "$@" >{name}.log'
        (folder / name).write_text(f"#!/bin/sh\n{record}\n{body}\n")
        (folder / name).chmod(0o755)
    variables = {
        "PATH": f"{folder}:{os.defpath}",
        "SLURM_JOB_ID": "7",
        "SLURM_JOB_NUM_NODES": str(nodes),
        "SLURM_CPUS_PER_TASK": "4",
        "SLURMD_NODENAME": "first",
    }
    command = ["bash", ROOT / "cluster/slurm.sh", "battle", "--out", "/shared/a run"]
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, timeout=60)
    return result, {log.stem: log.read_text().splitlines() for log in folder.glob("*.log")}


def test_slurm_script_shares_one_hidden_token_and_returns_the_drivers_status(tmp_path):
    result, calls = run_slurm_script(tmp_path, "exit 3")
    assert result.returncode == 3
    token = calls["ray"][1]
    assert re.fullmatch("[0-9a-f]{64}", token)
    assert token.encode() not in result.stdout + result.stderr
    for name in ("ray", "srun", "dmfg"):
        assert calls[name][:2] == ["token", token]
        assert token not in " ".join(calls[name][2:])
    assert "--num-cpus=3" in calls["ray"]
    assert {"--nodes=2", "--exclude=first", "--num-cpus=4"} <= set(calls["srun"])
    assert calls["dmfg"][2] == "train"
    settings, out = parse_train(calls["dmfg"][3:])
    assert settings.cluster_wait_seconds > 0
    assert out == "/shared/a run"


def test_slurm_script_lets_the_driver_save_at_the_time_limit(tmp_path):
    # The stand-in plays Slurm too: it signals the script, then waits to be signalled in turn.
    driver = """trap 'sleep 0.2; exit 130' TERM
    sleep 0.5; kill -TERM $PPID
    for _ in $(seq 100); do sleep 0.1; done"""
    result, calls = run_slurm_script(tmp_path, driver, nodes=1)
    assert result.returncode == 130
    assert "srun" not in calls


def test_slurm_script_stops_if_the_head_does_not_start(tmp_path):
    result, calls = run_slurm_script(tmp_path, ":", ray="exit 1")
    assert result.returncode == 1
    assert calls.keys() == {"ray"}

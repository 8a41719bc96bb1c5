"""A module that is traced, compiled or exported answers as the module itself does."""

import numpy as np
import pytest
import torch
from ray.rllib.utils.spaces.space_utils import batch
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch.utils._pytree import tree_leaves

from dmfg_rllib import MeanFieldConfig, load_policy
from dmfg_rllib.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Acting(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, given):
        return self.module.forward_inference(given)["action_dist_inputs"]


@pytest.fixture(scope="module", params=["dmfg-ql", "il", "dmfg-ac"])
def motley(request):
    config = MeanFieldConfig(request.param).environment("toys:Motley").training(execution_noise=0.5)
    algo = config.build_algo()
    algo.train()
    yield algo
    algo.stop()


def batches(module, *sizes):
    space, rng = module.observation_space, np.random.default_rng(0)
    space.seed(0)
    for size in sizes:
        given = {"obs": convert_to_torch_tensor(batch([space.sample() for _ in range(size)]))}
        yield given | {"mean_field": torch.from_numpy(rng.random((size, 12), np.float32))}


@pytest.mark.parametrize("agent", range(4))
def test_a_trace_follows_new_observations(motley, agent):
    acting = Acting(motley.get_module(agent))
    example, other = batches(acting.module, 2, 9)
    if agent in (1, 3):  # TorchScript takes no dict that mixes tensors with containers
        traced = torch.jit.trace(acting, (example,))
        torch.testing.assert_close(traced(other), acting(other))
    else:
        traced = torch.jit.trace(Unpacked(acting), (example["obs"],))
        torch.testing.assert_close(traced(other["obs"]), acting({"obs": other["obs"]}))
    assert len(acting({"obs": other["obs"]}).unique(dim=0)) > 1 or agent == 2


class Unpacked(Acting):
    def forward(self, observations):
        return self.module({"obs": observations})


@pytest.mark.parametrize("agent", [0, 1])
def test_a_compiled_module_gives_the_same(motley, agent):
    acting = Acting(motley.get_module(agent))
    torch.compiler.reset()
    compiled = torch.compile(acting, backend="aot_eager")
    for given in batches(acting.module, 5, 5):
        torch.testing.assert_close(compiled(given), acting(given))


@pytest.mark.parametrize(("agent", "dynamo"), [(0, False), (1, False), (1, True)])
def test_onnx_runtime_gives_the_same(motley, agent, dynamo, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    acting = Unpacked(Acting(motley.get_module(agent))).eval()
    example, other = (each["obs"] for each in batches(acting.module.module, 5, 5))
    torch.onnx.export(
        acting, (example, {}) if agent == 0 else (example,), tmp_path / "agent.onnx", dynamo=dynamo
    )
    session = onnxruntime.InferenceSession(tmp_path / "agent.onnx")
    names = [each.name for each in session.get_inputs()]
    [logits] = session.run(None, dict(zip(names, map(np.asarray, tree_leaves(other)), strict=True)))
    np.testing.assert_allclose(logits, acting(other), rtol=1e-4, atol=1e-4)


def test_a_loaded_policy_refuses_to_be_traced(tiny_run):
    policy = load_policy(tiny_run, "red_0")
    with pytest.raises(InputError, match="get_module"):
        torch.jit.trace(
            lambda seen: torch.tensor(policy.probabilities(seen)), torch.ones(13, 13, 5)
        )

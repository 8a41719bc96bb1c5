"""Adam for stacked weights: each policy has its own step count and its own gradient norm."""

from typing import Any

import numpy as np
import torch

from dmfg_rllib.agents.devices import Tensors
from dmfg_rllib.agents.networks import StackedNetwork
from dmfg_rllib.kernels.compiling import kernel

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8

# The moments of unused inputs decay towards subnormal numbers, which are very slow on some CPUs.
_NEGLIGIBLE = 1e-30


class StackedAdam:
    """With g the clipped gradient and k the policy's own count of steps:

    m = b1 m + (1 - b1) g
    v = b2 v + (1 - b2) g^2
    w = w - lr (m / (1 - b1^k)) / (sqrt(v / (1 - b2^k)) + eps)
    """

    def __init__(self, network: StackedNetwork, grad_clip: float | None) -> None:
        network.track_gradients()
        self._lr, self._grad_clip = network.spec.lr, grad_clip or np.inf
        self._steps = np.zeros(len(network.vector), np.int64)
        weights = network.vector.detach()
        moments = {name: network.zeros() for name in ("first_moment", "second_moment")}
        self._tensors = (weights, network.vector.grad, *moments.values())
        self.state: Tensors = {"steps": torch.from_numpy(self._steps)} | {
            f"{name}.{moment}": piece.view(len(weights), -1)
            for moment, vector in moments.items()
            for name, piece in network.split(vector).items()
        }
        self.kernel = _step_in_place if weights.is_cpu else step_with_torch

    def step(self, members: np.ndarray, lr_scale: np.ndarray | float = 1.0) -> None:
        """Update `members` and clear their gradients. Everyone else stays exactly as they are."""
        self._steps[members] += 1
        steps = self._steps[members]
        step_size = self._lr * lr_scale / (1 - _BETA_1**steps)
        with np.errstate(over="ignore"):  # the trainer reports weights that are not finite
            factors = np.array([step_size, (1 - _BETA_2**steps) ** -0.5], np.float32)
        self.kernel(members, factors, self._grad_clip, *self._tensors)


def step_with_torch(
    members: np.ndarray, factors: np.ndarray, grad_clip: float, *tensors: Any
) -> None:
    weights, gradients, first_moments, second_moments = tensors
    chosen = torch.from_numpy(members).to(weights.device)
    step_size, unbias = torch.from_numpy(factors).to(weights.device)[..., None]
    g = gradients[chosen]
    g *= (grad_clip / (g.norm(dim=1, keepdim=True) + 1e-6)).clamp_max(1)
    m = first_moments[chosen] = first_moments[chosen].lerp_(g, 1 - _BETA_1)
    v = second_moments[chosen] = second_moments[chosen].lerp_(g * g, 1 - _BETA_2)
    weights[chosen] -= step_size * m / (v.sqrt() * unbias + _EPSILON)
    gradients[chosen] = 0


def _step_in_place(
    members: np.ndarray, factors: np.ndarray, grad_clip: float, *tensors: Any
) -> None:
    _fused_step(members, factors, grad_clip, *(tensor.numpy() for tensor in tensors))


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def _norm(vector: np.ndarray) -> float:
    total = np.float32(0)
    for entry in range(len(vector)):
        total += vector[entry] * vector[entry]
    return np.sqrt(total)


@kernel(nogil=True, error_model="numpy", fastmath={"contract"})
def _fused_step(
    members: np.ndarray,
    factors: np.ndarray,
    grad_clip: float,
    weights: np.ndarray,
    gradients: np.ndarray,
    first_moments: np.ndarray,
    second_moments: np.ndarray,
) -> None:
    f32 = np.float32
    for at, member in enumerate(members):
        weight, gradient = weights[member], gradients[member]
        first, second = first_moments[member], second_moments[member]
        scale = f32(min(grad_clip / (_norm(gradient) + 1e-6), 1))
        step_size, unbias = factors[0, at], factors[1, at]
        for entry in range(len(weight)):
            g = scale * gradient[entry]
            m = f32(_BETA_1) * first[entry] + f32(1 - _BETA_1) * g
            v = f32(_BETA_2) * second[entry] + f32(1 - _BETA_2) * g * g
            weight[entry] -= step_size * m / (np.sqrt(v) * unbias + f32(_EPSILON))
            first[entry] = m if abs(m) > f32(_NEGLIGIBLE) else f32(0)
            second[entry] = v if v > f32(_NEGLIGIBLE) else f32(0)
            gradient[entry] = 0

"""Adam for stacked weights: each policy has its own step count and its own gradient norm."""

import numba
import numpy as np
import torch
from torch import Tensor

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8

# The moments of unused inputs decay towards subnormal numbers, which are very slow on some CPUs.
_NEGLIGIBLE = 1e-30


def _flat(stack: Tensor) -> np.ndarray:
    return stack.detach().numpy().reshape(len(stack), -1)


class StackedAdam:
    """With g the clipped gradient and k the policy's own count of steps:

    m = b1 m + (1 - b1) g
    v = b2 v + (1 - b2) g^2
    w = w - lr (m / (1 - b1^k)) / (sqrt(v / (1 - b2^k)) + eps)
    """

    def __init__(self, weights: dict[str, Tensor], lr: float, grad_clip: float | None) -> None:
        self.lr, self.grad_clip = lr, grad_clip
        self.state = {"steps": np.zeros(len(next(iter(weights.values()))), np.int64)}
        self._arrays = []
        for name, weight in weights.items():
            weight.grad = torch.zeros_like(weight)
            first = self.state[f"{name}.first_moment"] = np.zeros_like(_flat(weight))
            second = self.state[f"{name}.second_moment"] = np.zeros_like(first)
            self._arrays.append((_flat(weight), _flat(weight.grad), first, second))

    def step(self, members: np.ndarray) -> None:
        """Update `members` and clear their gradients. Everyone else stays exactly as they are."""
        scale = np.ones(len(members))
        if self.grad_clip is not None:
            norm = np.sqrt(sum(_squares(members, arrays[1]) for arrays in self._arrays))
            scale = np.minimum(self.grad_clip / (norm + 1e-6), 1)
        self.state["steps"][members] += 1
        steps = self.state["steps"][members]
        step_size, unbias = self.lr / (1 - _BETA_1**steps), (1 - _BETA_2**steps) ** -0.5
        with np.errstate(over="ignore"):  # the trainer reports weights that are not finite
            factors = np.column_stack([scale, step_size, unbias]).astype(np.float32)
        for arrays in self._arrays:
            _step(members, factors, *arrays)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _squares(members: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    sums = np.empty(len(members))
    for at in range(len(members)):
        gradient, total = gradients[members[at]], np.float32(0)
        for entry in range(len(gradient)):
            total += gradient[entry] * gradient[entry]
        sums[at] = total
    return sums


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _step(
    members: np.ndarray,
    factors: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
    first_moments: np.ndarray,
    second_moments: np.ndarray,
) -> None:
    f32 = np.float32
    for at, member in enumerate(members):
        scale, step_size, unbias = factors[at, 0], factors[at, 1], factors[at, 2]
        weight, gradient = weights[member], gradients[member]
        first, second = first_moments[member], second_moments[member]
        for entry in range(len(weight)):
            g = scale * gradient[entry]
            m = f32(_BETA_1) * first[entry] + f32(1 - _BETA_1) * g
            v = f32(_BETA_2) * second[entry] + f32(1 - _BETA_2) * g * g
            weight[entry] -= step_size * m / (np.sqrt(v) * unbias + f32(_EPSILON))
            first[entry] = m if abs(m) > f32(_NEGLIGIBLE) else f32(0)
            second[entry] = v if v > f32(_NEGLIGIBLE) else f32(0)
            gradient[entry] = 0

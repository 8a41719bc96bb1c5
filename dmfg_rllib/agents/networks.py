"""One policy's network, and many of them stacked so that one product serves all."""

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dmfg_rllib.agents.devices import Tensors, write, zero_rows
from dmfg_rllib.errors import InputError
from dmfg_rllib.kernels.sparse_mlp import SparseMlp
from dmfg_rllib.policies.networks import NetworkSpec
from dmfg_rllib.settings_model import as_name, load_code

# From `StackedRows` and a mean field to outputs.
Network = Callable[[Any, Tensor], Tensor]

# Of the usual differences between a new network's outputs, what is left if it starts even.
_FIRST_PREFERENCE = 0.05


def mlp(weights: Mapping[str, Any], observations: Tensor, mean_field: Tensor) -> Tensor:
    """h = o Wo + m Wm + b, then ReLU layers. Weights are [..., inputs, outputs]."""
    hidden = _affine(weights["bias_0"], mean_field, weights["mean_field_weight"])
    hidden = hidden.add_(observations @ weights["observation_weight"])
    for layer in range(1, len(weights) // 2):
        hidden = _affine(weights[f"bias_{layer}"], hidden.relu_(), weights[f"weight_{layer}"])
    return hidden


def _affine(bias: Tensor, inputs: Tensor, weight: Tensor) -> Tensor:
    return (torch.addmm if weight.dim() == 2 else torch.baddbmm)(bias, inputs, weight)


class Mlp(nn.Module):
    """The built-in network of one policy, initialised like `torch.nn.Linear`.

    `sparse_mlp` relies on the order of its weights.
    """

    def __init__(self, inputs: int, spec: NetworkSpec) -> None:
        super().__init__()
        mean_size = spec.mean_size
        sizes = (inputs + mean_size, *spec.hidden, spec.outputs)
        self._add("observation_weight", inputs, sizes[1], fan_in=sizes[0])
        self._add("mean_field_weight", mean_size, sizes[1], fan_in=sizes[0])
        for layer in range(len(sizes) - 1):
            if layer:
                self._add(f"weight_{layer}", sizes[layer], sizes[layer + 1], fan_in=sizes[layer])
            self._add(f"bias_{layer}", 1, sizes[layer + 1], fan_in=sizes[layer])
        if spec.starts_even:
            # Not all near zero: what all outputs must learn should reach them through the layers.
            for last in list(self.parameters())[-2:]:
                last.data = last.data[:, :1].lerp(last.data, _FIRST_PREFERENCE)

    def _add(self, name: str, rows: int, columns: int, fan_in: int) -> None:
        weight = torch.empty(rows, columns).uniform_(-(fan_in**-0.5), fan_in**-0.5)
        self.register_parameter(name, nn.Parameter(weight))

    def forward(self, observations: Tensor, mean_field: Tensor) -> Tensor:
        return mlp(self._parameters, observations.flatten(1), mean_field)


def make_network(spec: NetworkSpec, input_shape: tuple[int, ...], seed: int = 0) -> nn.Module:
    """A fresh network, whose weights depend on `seed` alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if spec.custom is None:
            return Mlp(math.prod(input_shape), spec)
        return load_code(spec.custom)(input_shape, spec.mean_size, spec.outputs).eval()


def make_checked(spec: NetworkSpec, input_shape: tuple[int, ...]) -> nn.Module:
    """A fresh network. A user's is tried out first."""
    if spec.custom is None:
        return make_network(spec, input_shape)
    name = as_name(spec.custom)
    try:
        network = make_network(spec, input_shape)
        if any(map(nn.parameter.is_lazy, network.parameters())):
            raise TypeError("lazy layers are not supported")
        inputs = torch.zeros(1, 2, *input_shape), torch.zeros(1, 2, spec.mean_size)
        shape = torch.vmap(network)(*inputs).shape[1:]
    except (TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"The network {name} must be made as network(observation_shape, mean_size, outputs) "
            f"and called as module(observations, mean_field) under torch.vmap: {error}"
        ) from error
    if shape != (2, spec.outputs):
        raise InputError(f"The network {name} gave {tuple(shape)} for 2 rows of {spec.outputs}.")
    for layer in network.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm | nn.modules.dropout._DropoutNd):
            raise InputError(
                f"The network {name} has a {type(layer).__name__}. Layers that act differently "
                "in training are not supported; LayerNorm and GroupNorm are."
            )
    return network


class StackedNetwork:
    """The same network for many policies. Each weight gets a first axis over the policies.

    The weights that are trained lie end to end in `vector` [policies, numbers], and their
    gradients likewise in `vector.grad`.
    """

    def __init__(
        self, spec: NetworkSpec, input_shape: tuple[int, ...], policies: int, device: torch.device
    ) -> None:
        self.spec, self.input_shape = spec, input_shape
        self.template = make_checked(spec, input_shape)
        parts = dict(self.template.named_parameters()) | dict(self.template.named_buffers())
        self._shapes = {
            name: part.shape for name, part in parts.items() if part.requires_grad and part.numel()
        }
        numbers = sum(shape.numel() for shape in self._shapes.values())
        self.vector = zero_rows(policies, numbers, device)
        self._fixed = {
            name: torch.zeros(policies, *part.shape, dtype=part.dtype, device=device)
            for name, part in parts.items()
            if name not in self._shapes
        }
        self.weights: Tensors = self.split(self.vector.detach()) | self._fixed
        # The same memory in as few pieces as possible, for copying.
        self.storage: Tensors = {"vector": self.vector.detach()} | self._fixed
        self._widths = np.array(
            [math.prod(input_shape), spec.mean_size, *spec.hidden, spec.outputs]
        )

    def split(self, vector: Tensor) -> Tensors:
        """Views by weight of anything that is laid out like `vector`."""
        sizes = [shape.numel() for shape in self._shapes.values()]
        pieces = vector.split([*sizes, vector.shape[1] - sum(sizes)], 1)
        return {
            name: piece.view(len(vector), *shape)
            for (name, shape), piece in zip(self._shapes.items(), pieces, strict=False)
        }

    def zeros(self) -> Tensor:
        """A new tensor that is laid out like `vector`."""
        return zero_rows(len(self.vector), self.vector.shape[1], self.vector.device)

    def track_gradients(self) -> None:
        self.vector.requires_grad_().grad = self.zeros()

    @torch.no_grad()
    def initialise(self, member: int, seed: int) -> None:
        fresh = make_network(self.spec, self.input_shape, seed)
        for name, value in (*fresh.named_parameters(), *fresh.named_buffers()):
            write(self.weights[name][member], value)

    def copy_members(self, source: "StackedNetwork", members: np.ndarray) -> None:
        for member in members.tolist():
            for name, tensor in self.storage.items():
                write(tensor[member], source.storage[name][member])

    def select(self, members: np.ndarray) -> Network:
        """The networks of `members` (ascending), on `StackedRows`."""
        if self.spec.custom is None and self.vector.is_cpu:
            return SparseMlp(self.vector, self.storage["vector"].numpy(), self._widths, members)
        return self.select_dense(members)

    def select_dense(self, members: np.ndarray) -> Network:
        chosen: Any = slice(None)
        if len(members) < len(self.vector):
            chosen = torch.from_numpy(members).to(self.vector.device)
        weights = self.split(self.vector[chosen])
        weights |= {name: stack[chosen] for name, stack in self._fixed.items()}
        network = partial(mlp if self.spec.custom is None else self._run_custom, weights)
        return lambda rows, mean_field: rows.run_dense(network, mean_field)

    def _run_custom(self, weights: Tensors, observations: Tensor, mean_field: Tensor) -> Tensor:
        run = torch.vmap(partial(torch.func.functional_call, self.template))
        return run(weights, (observations.unflatten(-1, self.input_shape), mean_field))

    def view(self, member: int) -> nn.Module:
        """One policy's network as an ordinary module, on the stack's own memory."""
        network = copy.deepcopy(self.template).to(self.vector.device)
        for name, value in (*network.named_parameters(), *network.named_buffers()):
            # Through DLPack, so that saving or copying the view takes only its own slice.
            value.data = torch.from_dlpack(self.weights[name][member])
        return network

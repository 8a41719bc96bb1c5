"""One policy's network, and many of them stacked so that one product serves all."""

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dmfg_rllib.errors import InputError
from dmfg_rllib.learning.design import Head
from dmfg_rllib.learning.sparse_layer import StackedRows
from dmfg_rllib.section import as_name, load_code

# (observations, mean field) -> outputs. Stacked networks take `StackedRows`, single ones a tensor.
Network = Callable[[Any, Tensor], Tensor]


def mlp(weights: Mapping[str, Any], observations: Any, mean_field: Tensor) -> Tensor:
    """h = o Wo + m Wm + b, then ReLU layers. Weights are [..., inputs, outputs]."""
    hidden = _affine(weights["bias_0"], mean_field, weights["mean_field_weight"])
    hidden = hidden.add_(observations @ weights["observation_weight"])
    for layer in range(1, len(weights) // 2):
        hidden = _affine(weights[f"bias_{layer}"], hidden.relu_(), weights[f"weight_{layer}"])
    return hidden


def _affine(bias: Tensor, inputs: Tensor, weight: Tensor) -> Tensor:
    return (torch.addmm if weight.dim() == 2 else torch.baddbmm)(bias, inputs, weight)


class Mlp(nn.Module):
    """The built-in network of one policy, initialised like `torch.nn.Linear`."""

    def __init__(self, inputs: int, mean_size: int, hidden: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        sizes = (inputs + mean_size, *hidden, outputs)
        self._add("observation_weight", inputs, sizes[1], fan_in=sizes[0])
        self._add("mean_field_weight", mean_size, sizes[1], fan_in=sizes[0])
        for layer in range(len(sizes) - 1):
            if layer:
                self._add(f"weight_{layer}", sizes[layer], sizes[layer + 1], fan_in=sizes[layer])
            self._add(f"bias_{layer}", 1, sizes[layer + 1], fan_in=sizes[layer])

    def _add(self, name: str, rows: int, columns: int, fan_in: int) -> None:
        weight = torch.empty(rows, columns).uniform_(-(fan_in**-0.5), fan_in**-0.5)
        self.register_parameter(name, nn.Parameter(weight))

    def forward(self, observations: Tensor, mean_field: Tensor) -> Tensor:
        return mlp(self._parameters, observations.flatten(1), mean_field)


def make_network(head: Head, input_shape: tuple[int, ...], seed: int = 0) -> nn.Module:
    """A fresh network, whose weights depend on `seed` alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if head.custom is None:
            return Mlp(math.prod(input_shape), head.mean_size, head.hidden, head.outputs)
        return load_code(head.custom)(input_shape, head.mean_size, head.outputs).eval()


def make_checked(head: Head, input_shape: tuple[int, ...]) -> nn.Module:
    """A fresh network. A user's is tried out first."""
    if head.custom is None:
        return make_network(head, input_shape)
    name = as_name(head.custom)
    try:
        network = make_network(head, input_shape)
        if any(map(nn.parameter.is_lazy, network.parameters())):
            raise TypeError("lazy layers are not supported")
        inputs = torch.zeros(1, 2, *input_shape), torch.zeros(1, 2, head.mean_size)
        shape = torch.vmap(network)(*inputs).shape[1:]
    except (TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"The network {name} must be made as network(observation_shape, mean_size, outputs) "
            f"and called as module(observations, mean_field) under torch.vmap: {error}"
        ) from error
    if shape != (2, head.outputs):
        raise InputError(f"The network {name} gave {tuple(shape)} for 2 rows of {head.outputs}.")
    for layer in network.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm | nn.modules.dropout._DropoutNd):
            raise InputError(
                f"The network {name} has a {type(layer).__name__}. Layers that act differently "
                "in training are not supported; LayerNorm and GroupNorm are."
            )
    return network


class StackedNetwork:
    """The same network for many policies. Each weight gets a first axis over the policies."""

    def __init__(self, head: Head, input_shape: tuple[int, ...], policies: int) -> None:
        self.head, self.input_shape = head, input_shape
        self.template = make_checked(head, input_shape)
        parameters = dict(self.template.named_parameters())
        self.weights = {
            name: torch.zeros(policies, *value.shape, dtype=value.dtype)
            for name, value in (parameters | dict(self.template.named_buffers())).items()
        }
        self.trainable = {
            name: self.weights[name].requires_grad_()
            for name, value in parameters.items()
            if value.requires_grad and value.numel()
        }

    @torch.no_grad()
    def initialise(self, member: int, seed: int) -> None:
        fresh = make_network(self.head, self.input_shape, seed)
        for name, value in (*fresh.named_parameters(), *fresh.named_buffers()):
            self.weights[name][member] = value

    def select(self, members: np.ndarray) -> Network:
        """The networks of `members` (ascending), on rows [members, samples]."""
        chosen, built_in = torch.from_numpy(members), self.head.custom is None
        weights = {
            name: stack
            if len(members) == len(stack) or (built_in and name == "observation_weight")
            else stack.index_select(0, chosen)
            for name, stack in self.weights.items()
        }
        return partial(mlp if built_in else self._run_custom, weights)

    def _run_custom(
        self, weights: dict[str, Tensor], rows: StackedRows, mean_field: Tensor
    ) -> Tensor:
        run = torch.vmap(partial(torch.func.functional_call, self.template))
        return run(weights, (rows.dense.unflatten(-1, self.input_shape), mean_field))

    def view(self, member: int) -> nn.Module:
        """One policy's network as an ordinary module, on the stack's own memory."""
        network = copy.deepcopy(self.template)
        for name, value in (*network.named_parameters(), *network.named_buffers()):
            # Through NumPy, so that saving or copying the view takes only its own slice.
            value.data = torch.from_numpy(self.weights[name].detach().numpy()[member, ...])
        return network

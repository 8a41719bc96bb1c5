"""Observations as a stacked network takes them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dmfg_rllib.kernels.observation_units import ObservationUnits
from dmfg_rllib.kernels.sparse import Rows


class StackedRows:
    """Sparse observations of some members of a stack.

    They are [members, samples] or, with `sizes` [members], ragged: each member's in turn.
    """

    def __init__(self, rows: Rows, inputs: int, sizes: np.ndarray | None = None) -> None:
        self.rows, self._inputs, self.shape = rows, inputs, rows.start.shape
        self.sizes = np.full(self.shape[0], self.shape[1]) if sizes is None else sizes
        self._dense: Tensor | None = None
        self._standardised: StackedRows | None = None

    def standardised(self, units: ObservationUnits, members: np.ndarray) -> "StackedRows":
        """Worked out once, for all the networks of these members."""
        if self._standardised is None:
            rows = units.standardise(self.rows, members, self.sizes)
            self._standardised = StackedRows(rows, self._inputs, self.sizes)
        return self._standardised

    def _slots(self) -> np.ndarray:
        """Each row's place in a flat [members, most samples]."""
        present = np.arange(self.sizes.max()) < self.sizes[:, None]
        return np.flatnonzero(present).reshape(self.shape)

    def dense(self, device: torch.device) -> Tensor:
        """[members, most samples, inputs]. Only the entries travel to the device."""
        if self._dense is None:
            entries = self.rows.packed(np.int64, shift=self._inputs * self._slots())
            index, value = (torch.from_numpy(a).to(device) for a in (entries.index, entries.value))
            self._dense = value.new_zeros(len(self.sizes), self.sizes.max(), self._inputs)
            self._dense.view(-1)[index] = value
        return self._dense

    def run_dense(self, network: Callable[[Tensor, Tensor], Tensor], mean_field: Tensor) -> Tensor:
        """Run a network that needs equally many dense rows for each member."""
        observations = self.dense(mean_field.device)
        if len(self.shape) == 2:
            return network(observations, mean_field)
        slots = torch.from_numpy(self._slots()).to(mean_field.device)
        padded = mean_field.new_zeros(*observations.shape[:2], mean_field.shape[-1])
        padded.flatten(0, 1)[slots] = mean_field
        return network(observations, padded).flatten(0, 1)[slots]

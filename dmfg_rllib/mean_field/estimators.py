"""The paper's three beliefs: none, the last mean field observed, and a prediction."""

import torch
from pydantic import Field
from torch import Tensor

from dmfg_rllib.kernels.softmax import softmax
from dmfg_rllib.mean_field.estimator import MeanFieldEstimator
from dmfg_rllib.policies.experience import Timestep, Trajectories
from dmfg_rllib.policies.networks import Layers, Networks, NetworkSpec
from dmfg_rllib.settings_model import Code, SettingsModel


class NoMeanField(MeanFieldEstimator):
    class Settings(SettingsModel):
        pass

    size = 0

    def estimate(self, networks: Networks, step: Timestep) -> Tensor:
        return step.mean_field[..., :0]


class LastObserved(MeanFieldEstimator):
    def estimate(self, networks: Networks, step: Timestep) -> Tensor:
        return step.mean_field


class Predicted(MeanFieldEstimator):
    """mu[t] = f(o[t], m[t-1]), a distribution in each block.

    The network shares each block between its k actions and one more outcome, "as before":
    mu = p[:k] + p[k] m[t-1]. So its narrow hidden layers need not learn to copy m[t-1].
    """

    class Settings(MeanFieldEstimator.Settings):
        mean_field_hidden: Layers = (32, 32)
        """DMFG: hidden layers of the mean-field network."""
        mean_field_network: Code | None = None
        """DMFG: your own torch module in place of that, made like `network`."""
        mean_field_lr: float = Field(2e-3, ge=0)
        """DMFG: Adam's step size for the mean-field network."""

        def unused(self) -> dict[str, str]:
            replaced = {"mean_field_hidden": "learning.mean_field_network replaces those layers"}
            return replaced if self.mean_field_network else {}

    settings: Settings
    predicts, learns_from_rule = True, False

    def networks(self) -> dict[str, NetworkSpec]:
        settings, outputs = self.settings, self.width + len(self.blocks)
        body = (settings.mean_field_hidden, settings.mean_field_lr, settings.mean_field_network)
        return {"mean_field_network": NetworkSpec(self.width, outputs, *body)}

    def estimate(self, networks: Networks, step: Timestep) -> Tensor:
        logits, last, blocks = (
            networks.run("mean_field_network", step),
            step.mean_field,
            self.blocks,
        )
        if len(set(blocks)) == 1:
            size = blocks[0]
            return _blend(logits.reshape(-1, size + 1), last.reshape(-1, size)).view_as(last)
        pieces = logits.split([size + 1 for size in blocks], -1), last.split(list(blocks), -1)
        return torch.cat(list(map(_blend, *pieces)), -1)

    def losses(self, estimate: Tensor, batch: Trajectories) -> dict[str, Tensor]:
        """The cross-entropy -sum_k m[t][k] log mu[t][k], averaged over samples and blocks."""
        surprise = -(batch.mean_fields[0] * (estimate + 1e-8).log()).sum(-1)
        return {"mean_field_network": surprise.mean(-1) / len(self.blocks)}


def _blend(logits: Tensor, last: Tensor) -> Tensor:
    own, as_before = softmax(logits).split_with_sizes([last.shape[-1], 1], -1)
    return torch.addcmul(own, as_before, last)

"""The five algorithms by name. What each one computes is in `learning`."""

from dmfg_rllib.rllib.algorithm import MeanFieldAlgorithm
from dmfg_rllib.rllib.config import MeanFieldConfig


class DMFGQLConfig(MeanFieldConfig):
    algo = "dmfg-ql"


class DMFGQL(MeanFieldAlgorithm, config=DMFGQLConfig):
    """Q-learning on a mean field that each agent predicts."""


class DMFGACConfig(MeanFieldConfig):
    algo = "dmfg-ac"


class DMFGAC(MeanFieldAlgorithm, config=DMFGACConfig):
    """An actor, and a critic on a mean field that each agent predicts."""


class MFQConfig(MeanFieldConfig):
    algo = "mfq"


class MFQ(MeanFieldAlgorithm, config=MFQConfig):
    """Q-learning on the observed mean field."""


class MFACConfig(MeanFieldConfig):
    algo = "mfac"


class MFAC(MeanFieldAlgorithm, config=MFACConfig):
    """An actor, and a critic on the last observed mean field."""


class ILConfig(MeanFieldConfig):
    algo = "il"


class IL(MeanFieldAlgorithm, config=ILConfig):
    """Independent Q-learning, without a mean field."""


CONFIGS = {
    each.algo: each for each in (DMFGQLConfig, DMFGACConfig, MFQConfig, MFACConfig, ILConfig)
}

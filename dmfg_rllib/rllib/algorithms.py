"""The five algorithms by name. What each one computes is in `learning`."""

from dmfg_rllib.rllib.algorithm import MeanFieldAlgorithm
from dmfg_rllib.rllib.config import MeanFieldConfig


class DMFGQL(MeanFieldAlgorithm):
    """Q-learning on a mean field that each agent predicts."""

    @classmethod
    def get_default_config(cls) -> MeanFieldConfig:
        return DMFGQLConfig()


class DMFGQLConfig(MeanFieldConfig):
    algo, default_algo_class = "dmfg-ql", DMFGQL


class DMFGAC(MeanFieldAlgorithm):
    """An actor, and a critic on a mean field that each agent predicts."""

    @classmethod
    def get_default_config(cls) -> MeanFieldConfig:
        return DMFGACConfig()


class DMFGACConfig(MeanFieldConfig):
    algo, default_algo_class = "dmfg-ac", DMFGAC


class MFQ(MeanFieldAlgorithm):
    """Q-learning on the observed mean field."""

    @classmethod
    def get_default_config(cls) -> MeanFieldConfig:
        return MFQConfig()


class MFQConfig(MeanFieldConfig):
    algo, default_algo_class = "mfq", MFQ


class MFAC(MeanFieldAlgorithm):
    """An actor, and a critic on the last observed mean field."""

    @classmethod
    def get_default_config(cls) -> MeanFieldConfig:
        return MFACConfig()


class MFACConfig(MeanFieldConfig):
    algo, default_algo_class = "mfac", MFAC


class IL(MeanFieldAlgorithm):
    """Independent Q-learning, without a mean field."""

    @classmethod
    def get_default_config(cls) -> MeanFieldConfig:
        return ILConfig()


class ILConfig(MeanFieldConfig):
    algo, default_algo_class = "il", IL


CONFIGS = {
    each.algo: each for each in (DMFGQLConfig, DMFGACConfig, MFQConfig, MFACConfig, ILConfig)
}

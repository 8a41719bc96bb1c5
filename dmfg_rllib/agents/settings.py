"""What can be set about a policy. All five algorithms share these settings."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dmfg_rllib.errors import unknown
from dmfg_rllib.settings_model import Code, SettingsModel

Rule = Literal["q-learning", "actor-critic"]

# The mean field that a value network gets when acting, and when learning.
#   none       nothing               nothing
#   observed   m[t-1]                m[t]
#   matched    m[t-1]                m[t-1]
#   predicted  f(o[t], m[t-1])       f(o[t], m[t-1]), or m[t] with `hindsight`
Source = Literal["none", "observed", "matched", "predicted"]

ALGORITHMS: dict[str, tuple[Rule, Source]] = {
    "dmfg-ql": ("q-learning", "predicted"),
    "dmfg-ac": ("actor-critic", "predicted"),
    "mfq": ("q-learning", "observed"),
    "mfac": ("actor-critic", "matched"),
    "il": ("q-learning", "none"),
    # Ride-pool's baselines. Its game gives `neuradp` one policy for the fleet, and `co` no values.
    "neuradp": ("q-learning", "none"),
    "co": ("q-learning", "none"),
}


def _known_algorithm(name: Any) -> str:
    spelt = str(name).strip().lower().replace("_", "-")
    if spelt not in ALGORITHMS:
        raise unknown("algorithm", name, ALGORITHMS)
    return spelt


AlgorithmName = Annotated[str, BeforeValidator(_known_algorithm)]
Layers = Annotated[
    tuple[Annotated[int, Field(ge=1, le=16_384)], ...], Field(min_length=1, max_length=16)
]


class LearningSettings(SettingsModel):
    gamma: float = Field(0.95, ge=0, le=1)
    """The discount for each step."""
    reward_scale: float | None = Field(None, gt=0)
    """Rewards are multiplied by this for learning, but not for reports. Without it, each agent
    divides its rewards by their standard deviation."""
    standardise_observations: bool = True
    """Each agent shifts and scales its observations by their mean and deviation so far. This is
    off by default in the grid games, in ride-pool, and with a network of your own."""
    batch_size: int = Field(256, ge=1, le=1_000_000)
    """Samples for each agent in one update. Unset, 64 if observations have at most 256 values."""
    lr: float = Field(1e-3, ge=0)
    """Adam's step size for the Q network or the critic."""
    lr_decay_steps: int | None = Field(None, ge=1)
    """All step sizes are divided by 1 + an agent's own steps / this. If you set `lr`, a game's
    default for this does not apply."""
    crowd_damping: bool = True
    """An agent whose reward falls steeply when others act alike takes smaller steps, and replays
    only recent experience. This is off by default in the grid games and in ride-pool."""
    grad_clip: float | None = Field(10.0, gt=0)
    """The largest gradient norm, for each network of each policy."""
    hidden: Layers = (64, 64)
    """Hidden layers of the Q network, or of the actor and the critic."""
    network: Code | None = None
    """Your own torch module in place of those: `network(observation_shape, mean_size, outputs)`."""
    execution_noise: float = Field(1.0, ge=0, le=1)
    """Scales a policy's temperature outside training: 1 plays as in training, 0 is greedy."""

    mean_field_hidden: Layers = (32, 32)
    """DMFG: hidden layers of the mean-field network."""
    mean_field_network: Code | None = None
    """DMFG: your own torch module in place of that, made like `network`."""
    mean_field_lr: float = Field(2e-3, ge=0)
    """DMFG: Adam's step size for the mean-field network."""
    hindsight: bool = False
    """DMFG-QL: learn on the m[t] that came, as MFQ does, and still act on the prediction."""
    mean_field_gain: float | None = Field(None, gt=0)
    """If set, Q, critic and actor get this times the mean field's difference from uniform."""
    matched: bool = False
    """MFQ: learn on the mean action that the agent acted on, m[t-1], and not on m[t]."""

    temperature: float = Field(0.02, gt=0)
    """Q-learning: the Boltzmann policy is proportional to exp(Q / temperature), with Q in
    scaled rewards."""
    initial_temperature: float | None = Field(None, gt=0)
    """Q-learning: if set, the temperature starts here and moves geometrically to `temperature`."""
    anneal_steps: int = Field(100_000, ge=1)
    """Q-learning: how many of an agent's own steps that takes."""
    n_step: int = Field(1, ge=1, le=100)
    """Q-learning: steps of real reward in a target. The end of a round cuts it short."""
    samples_per_step: float = Field(1.0, gt=0, le=1000)
    """Q-learning: samples trained on for each step that an agent takes."""
    replay_size: int = Field(16_384, ge=2)
    """Q-learning: observations kept for each agent. With `auto`, or unset, fewer in a crowd."""
    target_every: int = Field(10, ge=1)
    """Q-learning: updates between copies of the Q network to its target."""
    double_q: bool = False
    """Q-learning: take the policy in the target from the Q network, not from the target network."""

    actor_lr: float = Field(3e-3, ge=0)
    """Actor-critic: Adam's step size for the actor."""
    advantage_steps: int = Field(4, ge=1, le=100)
    """Actor-critic: the same for the critic's target, and so for the advantage."""
    entropy_bonus: float = Field(0.03, ge=0)
    """Actor-critic: the weight of the policy's entropy. It acts like a temperature."""
    ratio_clip: float | None = Field(0.2, gt=0)
    """Actor-critic: how far the probability of an action may move from what it was when taken."""
    normalise_advantages: bool = False
    """Actor-critic: scale each batch's advantages to mean 0 and deviation 1."""
    epochs: int = Field(1, ge=1, le=100)
    """Actor-critic: updates on each batch."""
    actor_sees_mean_field: bool = False
    """Actor-critic: give the actor the mean field that the critic gets."""

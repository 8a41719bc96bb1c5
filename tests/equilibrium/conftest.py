import numpy as np
import pytest
from scipy import sparse, special

from dmfg_rllib.equilibrium import AgentType, FiniteGame


@pytest.fixture(scope="session")
def random_game():
    """Makes games of two types in three states, where everything depends on the mean field."""

    def make(seed, as_sparse=False, **timing):
        rng = np.random.default_rng(seed)

        def random_type(actions, share):
            pay, pull = rng.normal(size=(3, actions, 6)), rng.normal(size=(3, actions, 3, 6))

            def transitions(time, mu):
                table = special.softmax(pull @ mu.ravel(), axis=-1)
                return sparse.csr_array(table.reshape(-1, 3)) if as_sparse else table

            return AgentType(
                actions=actions,
                initial=rng.dirichlet(np.ones(3)),
                rewards=lambda time, mu: pay @ mu.ravel() * (1 + time),
                transitions=transitions,
                share=share,
            )

        return FiniteGame({"few": random_type(2, 1), "many": random_type(3, 3)}, **timing)

    return make

"""Games from `tune.register_env`, under a `module:callable` name that a checkpoint can store."""

from collections.abc import Callable
from typing import Any

from ray.rllib.env.env_context import EnvContext

from dmfg_rllib.rllib import internals


class _Registered:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        if (creator := internals.registered_env(name)) is None:
            raise AttributeError(f"no environment is registered as '{name}'")

        def make(max_steps: int | None = None, **env_config: Any) -> Any:
            """As RLlib would call the creator, and without RLlib's PettingZoo wrapper."""
            limit = {"max_steps": max_steps} if max_steps else {}
            env = creator(EnvContext(env_config | limit, worker_index=0))
            return getattr(env, "par_env", env)

        make.__qualname__ = f"registered.{name}"
        return make


registered = _Registered()

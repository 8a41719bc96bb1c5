"""The RLlib side: algorithms, configs, modules, runners and shards."""

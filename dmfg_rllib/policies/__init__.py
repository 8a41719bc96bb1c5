"""What update rules and estimators work with: networks, experience and action distributions.

Tensors start with batch axes, written "...". They are [samples] for one agent's module, and
[policies, samples] when many policies are computed together.
"""

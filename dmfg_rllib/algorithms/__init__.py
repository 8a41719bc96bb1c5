"""Update rules. An algorithm is a rule and an estimator under a name."""

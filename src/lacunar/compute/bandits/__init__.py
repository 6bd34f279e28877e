"""A bandit's choice of an arm, and its running sums."""

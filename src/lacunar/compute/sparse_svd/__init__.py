"""The steps of the penalized matrix decomposition."""

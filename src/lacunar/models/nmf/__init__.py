"""Non-negative matrix factorisation: one engine, and the estimator that drives it."""

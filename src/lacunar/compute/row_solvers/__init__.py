"""One small regression for each row."""

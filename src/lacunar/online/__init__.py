"""Learning from one response at a time: bandits, their logs, and what a log says of others."""

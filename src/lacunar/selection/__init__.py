"""Leaderboards, tuning, and the model that chooses among the others."""

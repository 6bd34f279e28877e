"""Judging a policy from another's log."""

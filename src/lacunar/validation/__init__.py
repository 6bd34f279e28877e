"""Splits and metrics, shared by every "auto" parameter and by model selection."""

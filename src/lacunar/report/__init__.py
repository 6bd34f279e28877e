"""Plots, and HTML pages that need no network. Nothing here changes matplotlib's settings."""

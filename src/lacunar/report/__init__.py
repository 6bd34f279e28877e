"""Plots and self-contained pages, drawn from records and protocols. It imports no model."""

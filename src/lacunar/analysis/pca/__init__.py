"""Sparse and simple principal components."""

"""Sparse SVD and sparse correspondence analysis."""

"""Compressed sparse rows, and the loops over their cells."""

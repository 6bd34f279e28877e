"""Linear algebra on sparse + low-rank and tall dense matrices."""

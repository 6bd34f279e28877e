"""Models made for filling a matrix."""

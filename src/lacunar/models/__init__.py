"""The recommenders and completion methods, one to a file."""

"""Filling a data frame by a stack of guesses: across a row, along time, and by trees."""

"""Multiple correspondence analysis of surveys, plain and sparse."""

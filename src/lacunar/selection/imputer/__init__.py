"""The default way to fill a matrix."""

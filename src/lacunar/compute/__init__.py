"""The computations that carry every model: arrays in, arrays out."""

"""The numerical kernels behind every model: arrays in, arrays out.

Sizes of pieces, tiles and caches are judgements about speed, and guards such as 1e-13 stand just
above rounding. A constant that moves answers beyond a solver's tolerance gives its source.
"""

"""From files and frames to a `Grid` of named fields, or to a bare matrix."""

"""Model files, and the classes that they may name."""

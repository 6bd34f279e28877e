"""Top-n lists and nearest neighbours."""

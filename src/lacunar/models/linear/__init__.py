"""Models whose scores are sums of item-to-item weights."""

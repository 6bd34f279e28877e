"""From a `Grid` or a bare matrix to a `Table`: long, wide or baskets."""

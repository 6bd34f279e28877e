"""Matrix factorisation of ratings and of interactions."""

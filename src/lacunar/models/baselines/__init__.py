"""The simple models that any other must beat."""

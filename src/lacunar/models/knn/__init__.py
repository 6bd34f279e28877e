"""User-user and item-item filtering."""

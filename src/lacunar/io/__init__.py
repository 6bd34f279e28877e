"""Readers: from files, frames and texts to a `Table`."""

"""Texts as word counts."""

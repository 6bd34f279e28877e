"""Giving a file or a frame back with its holes filled."""

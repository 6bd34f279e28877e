"""Correspondence analysis and its sparse kin: maps of a table, and clusters on them."""

"""The `lacunar` command. Its modules import nothing heavy until a command runs."""

from lacunar.cli.app import main

__all__ = ["main"]

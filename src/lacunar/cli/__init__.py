"""The `lacunar` command."""

"""The `lacunar` command. Its modules import nothing heavy until a command runs."""

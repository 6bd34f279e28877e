"""The server's event log, and its replay."""

"""What every layer needs from the process: errors, memory, progress, threads and files."""

"""Benchmarks beside the fastest peers. `make bench` runs all, and `make bench JOB=name` one."""

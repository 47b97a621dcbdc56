"""Parallel execution in threads, worker processes and Dask clusters."""

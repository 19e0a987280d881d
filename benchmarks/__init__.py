"""Speed, as a ratio to a baseline in the same run. Run one as `python -m benchmarks.NAME`."""

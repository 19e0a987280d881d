"""The results of benchmarks, evaluation tools and RL trainers."""

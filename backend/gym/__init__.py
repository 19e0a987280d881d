"""Gymnasium and Stable-Baselines3: play their environments and models, and record their training."""

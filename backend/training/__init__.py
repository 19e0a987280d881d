"""Hands a dataset to a trainer, and saves the model that comes back."""

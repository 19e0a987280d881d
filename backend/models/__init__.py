"""Saved models: their settings, the datasets that they were trained on, and how they do."""

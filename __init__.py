"""Run agent episodes, replay and label them, and export fine-tuning data."""

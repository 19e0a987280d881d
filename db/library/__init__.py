"""What users save under a name."""

"""The queries behind every rate, mean and curve."""

"""What is derived from episodes, and can be rebuilt from them."""

"""What keeps a server safe once others can reach it."""

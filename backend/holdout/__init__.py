"""Tasks that are held out of every training file."""

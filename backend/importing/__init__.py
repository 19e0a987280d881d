"""From files to stored episodes."""

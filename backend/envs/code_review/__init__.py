"""Code review: find and fix the faults in a Python snippet."""

"""The episode loop and the worker that runs it."""

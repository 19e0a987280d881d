"""Finding, replaying and labelling stored episodes."""

"""Running somebody's own agent as a command, with the recorder between it and its model."""

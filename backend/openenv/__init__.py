"""The OpenEnv wire protocol: client and server."""

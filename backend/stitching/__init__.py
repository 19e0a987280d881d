"""Recognises which earlier model call a request goes on from. The recorder and the readers of traces share it."""

"""Run agent episodes, replay and label them, and export fine-tuning data."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

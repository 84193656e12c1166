"""Posteriors over models. A posterior agent is four choices, whose protocols are in `protocols`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

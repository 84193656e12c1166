"""Offline agents. Each has `fit(dataset, task)` and `policy_`; those that learn dynamics add `model_` and `plan`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

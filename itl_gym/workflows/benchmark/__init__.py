"""A sweep over environments, behaviours, dataset sizes, datasets and agents."""

import lazy_loader

# Workers import this package to run cells, and need neither pandas nor matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

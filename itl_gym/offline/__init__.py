"""What a log alone can say of a policy: estimators, the recommendation, checks of the state, and the verdict."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

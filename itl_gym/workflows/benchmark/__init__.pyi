from .summary import compare as compare
from .summary import summarise as summarise
from .sweep import benchmark as benchmark

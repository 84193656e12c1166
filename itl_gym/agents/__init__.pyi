from .cloning import BehaviourCloning as BehaviourCloning
from .constrained import ConstrainedPosterior as ConstrainedPosterior
from .dirichlet import DirichletPosterior as DirichletPosterior
from .l1_logistic import L1Logistic as L1Logistic
from .mle import MLE as MLE
from .ramdp import RaMDP as RaMDP
from .spibb import SPIBB as SPIBB

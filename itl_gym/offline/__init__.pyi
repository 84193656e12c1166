from .checks import Check as Check
from .estimators import Estimate as Estimate
from .estimators import estimate as estimate
from .interval import Interval as Interval
from .recommendation import Recommendation as Recommendation
from .verdict import Verdict as Verdict

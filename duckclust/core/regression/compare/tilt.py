"""An allowance for errors that are largest where leverage is.

HC2 is unbiased under equal errors. Under these it is too small by a share of the order of the leverage, and a test adds
that bias up over its equalities. They show as robust variances that exceed the classical ones, so the allowance grows
with that ratio, and equal errors get almost none. Its size was set by simulation, for errors in proportion to a
log-normal regressor; benchmarks/error_rates has those designs.
"""

import numpy as np

from duckclust.core.arrays import Floats

JOINT = 2  # The allowance's slope: this times a group's mean leverage,
SINGLE = 3  # or this over a term's degrees of freedom.

_HALF_AT = 2  # Equalities that get half of the allowance. With few, the bias does little harm.


def allowance(ratio: Floats | float, equalities: Floats | int, slope: Floats) -> Floats:
    """A factor for variances, from their mean ratio to what equal errors would give."""
    return 1 + np.maximum(ratio - 1, 0.0) * equalities / (equalities + _HALF_AT) * slope

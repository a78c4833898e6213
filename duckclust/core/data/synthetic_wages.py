"""A synthetic wage survey with three planted segments. A row depends only on its id and the seed."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.rng import uniforms

SEXES = ("female", "male")
INDUSTRIES = ("construction", "finance", "health", "manufacturing", "retail", "services")


@dataclass(frozen=True)
class Segment:
    """Who is in a segment (means and shares), and its true log-wage equation."""

    name: str
    share: float
    education: float
    experience: float
    tenure: float  # As a share of experience.
    male: float
    regular: float
    firm_size: float
    industries: tuple[float, ...]
    intercept: float
    returns: tuple[float, ...]  # To a year of education, a year of experience, being male, a regular contract.


SEGMENTS = (
    Segment("casual", 0.34, 10.5, 8, 0.15, 0.42, 0.45, 15, (18, 2, 8, 10, 32, 30), 1.8, (0.04, 0.005, 0.1, 0.05)),
    Segment("skilled", 0.34, 12.0, 29, 0.65, 0.58, 0.8, 90, (18, 6, 12, 40, 12, 12), 1.6, (0.07, 0.012, 0.15, 0.1)),
    Segment("professional", 0.32, 18.0, 13, 0.4, 0.53, 0.85, 400, (4, 32, 28, 12, 4, 20), 1.2, (0.11, 0.025, 0.2, 0.1)),
)
NOISE = 0.22  # The standard deviation of the log wage about its equation.


def workers(ids: Ints, seed: int) -> dict[str, np.ndarray]:
    u = uniforms(seed, 10, ids)
    z = ndtri(u[:6])
    segment = np.searchsorted(np.cumsum([s.share for s in SEGMENTS])[:-1], u[6])

    def own(trait: str) -> Floats:
        return np.array([getattr(s, trait) for s in SEGMENTS])[segment]

    education = np.clip(np.rint(own("education") + 0.95 * z[0]), 6, 21)
    experience = np.clip(np.rint(own("experience") + 3.3 * z[1]), 0, 45)
    male, regular = u[7] < own("male"), u[8] < own("regular")
    pay = sum(rate * x for rate, x in zip(own("returns").T, (education, experience, male, regular), strict=True))
    log_wage = own("intercept") + pay + NOISE * z[2]
    return {
        "id": ids,
        "wage": np.round(np.exp(log_wage), 2),
        "education": education.astype(np.int32),
        "experience": experience.astype(np.int32),
        "tenure": np.rint(experience * np.clip(own("tenure") + 0.1 * z[3], 0, 1)).astype(np.int32),
        "sex": male.astype(np.int64),
        "regular": regular,
        "firm_size": np.ceil(own("firm_size") * np.exp(z[4])).astype(np.int32),
        "industry": (100 * u[9][:, None] > own("industries").cumsum(axis=1)).sum(axis=1),
        "weight": np.round(1000 * np.exp(0.4 * z[5]), 2),
    }

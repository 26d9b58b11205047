"""Confidence intervals."""

from statistics import NormalDist

Z = NormalDist().inv_cdf(0.975)


def wilson(passed: int, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval, which stays honest for few trials and at 0% or 100%."""
    centre = passed + Z**2 / 2
    reach = Z * (passed * (trials - passed) / trials + Z**2 / 4) ** 0.5
    return max((centre - reach) / (trials + Z**2), 0), min((centre + reach) / (trials + Z**2), 1)

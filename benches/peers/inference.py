"""The peers of the benchmark `inference`: inference.py JOB prints its best seconds and its answer."""

import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Work = Callable[[], float]

TRIES = 5
OBSERVATIONS = 1000
PARTICLES = 2000
SIMULATIONS = 10_000
LN_SQRT_TAU = 0.5 * math.log(math.tau)
rng = np.random.default_rng(1)


def walk(x: Floats, y: float) -> tuple[Floats, Floats]:
    x += rng.standard_normal(PARTICLES)
    return x, -0.5 * (y - x) ** 2 - LN_SQRT_TAU


def jumps(x: Floats, y: float) -> tuple[Floats, Floats]:
    noise = rng.standard_normal(PARTICLES)
    x = np.where(rng.random(PARTICLES) < 0.1, x + 3.0 * noise, 0.9 * x + 0.5 * noise)
    return x, -0.5 * (y - x) ** 2 - LN_SQRT_TAU


def volatility(x: Floats, y: float) -> tuple[Floats, Floats]:
    x = 0.95 * x + 0.3 * rng.standard_normal(PARTICLES)
    scale = np.exp(x / 2)
    peak = math.lgamma(3) - math.lgamma(2.5) - 0.5 * math.log(5 * math.pi)
    return x, peak - 3 * np.log1p((y / scale) ** 2 / 5) - np.log(scale)


def counts(x: Floats, y: float) -> tuple[Floats, Floats]:
    x = 0.95 * x + 0.3 * rng.standard_normal(PARTICLES)
    rate = np.exp(x)
    count = math.floor(y * y)
    return x, count * np.log(rate) - rate - math.lgamma(count + 1)


def bootstrap_filter(step: Callable[[Floats, float], tuple[Floats, Floats]]) -> float:
    """The log evidence, with systematic resampling once half the effective sample size is gone."""
    x = np.zeros(PARTICLES)
    log_weights = np.zeros(PARTICLES)
    evidence = 0.0
    for t in range(OBSERVATIONS):
        x, gained = step(x, 3.0 * math.sin(t * 0.3))
        log_weights += gained
        largest = log_weights.max()
        weights = np.exp(log_weights - largest)
        total = weights.sum()
        if total * total < 0.5 * PARTICLES * weights.dot(weights) or t == OBSERVATIONS - 1:
            evidence += largest + math.log(total / PARTICLES)
            points = (np.arange(PARTICLES) + rng.random()) * (total / PARTICLES)
            x = x.take(weights.cumsum().searchsorted(points), mode="clip")
            log_weights.fill(0.0)
    return evidence


def regression() -> Work:
    """The least effective sample size of four chains of NUTS, each 1,000 steps after as many of warm-up."""
    import jax
    import numpyro
    from numpyro import distributions
    from numpyro.diagnostics import effective_sample_size
    from numpyro.infer import NUTS

    numpyro.enable_x64()
    i = np.arange(300)
    j = np.arange(5)
    rows = np.sin(0.37 * np.outer(i, j + 1) + j)
    outcomes = rows @ [1, -2, 0.5, 0, 3] + np.sin(i * i)

    def model() -> None:
        slopes = numpyro.sample("slopes", distributions.Normal(0, 10).expand([5]))
        noise = numpyro.sample("noise", distributions.HalfNormal(5))
        numpyro.sample("outcomes", distributions.Normal(jax.numpy.dot(rows, slopes), noise), obs=outcomes)

    nuts = NUTS(model)
    start = nuts.init(jax.random.key(0), 1000, model_args=(), model_kwargs={})

    def advance(state: Any, _: None) -> tuple[Any, Any]:
        following = nuts.sample(state, (), {})
        return following, jax.numpy.append(following.z["slopes"], following.z["noise"])

    def chain(key: Any) -> Any:
        _, draws = jax.lax.scan(advance, start._replace(rng_key=key), length=2000)
        return draws[1000:]

    compiled = jax.jit(chain)

    def work() -> float:
        draws = np.stack([compiled(jax.random.key(seed)) for seed in range(4)])
        return float(effective_sample_size(draws).min())

    return work


def connect_four() -> Work:
    import pyspiel

    game = pyspiel.load_game("connect_four")

    def work() -> float:
        rollouts = pyspiel.RandomRolloutEvaluator(1, 1)
        bot = pyspiel.MCTSBot(game, rollouts, 1.4, SIMULATIONS, 1000, False, 1, False)
        bot.step(game.new_initial_state())
        return SIMULATIONS

    return work


def main() -> None:
    job = sys.argv[1]
    steps = {"walk": walk, "jumps": jumps, "volatility": volatility, "counts": counts}
    others = {"regression": regression, "connect_four": connect_four}
    work: Work = partial(bootstrap_filter, steps[job]) if job in steps else others[job]()
    runs = []
    for _ in range(TRIES):
        began = time.perf_counter()
        answer = work()
        runs.append((time.perf_counter() - began, answer))
    print(*min(runs))


if __name__ == "__main__":
    main()

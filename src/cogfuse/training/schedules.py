"""Learning-rate schedules, as pure functions so that a resumed run needs no state."""

import math

FIRST_CYCLE_EPOCHS = 20
WARM_UP_SHARE = 0.05


def restarts(epoch: float) -> float:
    """Cosine annealing with warm restarts after 20, 40, 80... epochs, as in the ProFuse-TTA paper."""
    cycle = FIRST_CYCLE_EPOCHS
    while epoch >= cycle:
        epoch, cycle = epoch - cycle, cycle * 2
    return (1 + math.cos(math.pi * epoch / cycle)) / 2


def rate_factor(schedule: str, step: int, steps_an_epoch: int, epochs: int) -> float:
    if schedule == "restarts":
        return restarts(step // steps_an_epoch)
    if schedule == "cosine":
        steps = steps_an_epoch * epochs
        return min(1, (step + 1) / (WARM_UP_SHARE * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
    return 1

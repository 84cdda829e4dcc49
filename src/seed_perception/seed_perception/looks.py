"""Several looks at one crop, each turned by a further quarter, merged into one answer."""

from typing import NamedTuple

import numpy as np

from fruit_core.arrays import Array
from fruit_core.transforms import turns_about_z

TURNS = (0, 2, 1, 3)
"""Quarter turns of each look, as `np.rot90` makes them."""
_UNTURN = turns_about_z(4)[list(TURNS)]
_AGREEING = 0.5
"""The cosine of the angle beyond which a look's axis is another opinion, and not noise."""


class Reading(NamedTuple):
    """The crop network's answer, a row for each crop. Lengths are in spans, so none depends on the camera."""

    rotation: Array
    """(n, 3, 3), in a view aimed at the fruit's centre."""
    offset: Array
    """(n, 2): the fruit's centre, from the crop's middle."""
    log_extent: Array
    """(n, 3): its sides, over those of a mean fruit whose diagonal is one span."""
    log_scale: Array
    """Its overall size, over its category's mean. Only looks can tell this, and they tell little."""
    lattice: Array
    log_doubt: Array
    """(n, 5): the expected error of rotation, of offset, and of each of the three extents."""


def turned(crops: Array, placement: Array, looks: int) -> tuple[Array, Array]:
    """Every crop's first look, then every crop's second, and so on."""
    unturns = _UNTURN[:looks, :2, :2].round()
    placements = [np.hstack([placement[:, :2] @ unturn, placement[:, 2:] @ abs(unturn)]) for unturn in unturns]
    return np.concatenate([np.rot90(crops, turns, (1, 2)) for turns in TURNS[:looks]]), np.vstack(
        placements, dtype=np.float32
    )


def merged(readings: Reading, usable: Array) -> Reading:
    """From readings (looks, n, ...), the mean of those that agree with the best supported of the `usable` ones."""
    unturn = _UNTURN[: len(usable), None]
    rotation, offset = unturn @ readings.rotation, (unturn[..., :2, :2] @ readings.offset[..., None])[..., 0]
    weight = usable * np.exp(-readings.log_doubt[..., 0])
    agree = np.einsum("ank,bnk->abn", rotation[..., 2], rotation[..., 2]) > _AGREEING
    leader = ((agree * weight).sum(1) * usable).argmax(0)
    weight *= np.take_along_axis(agree, leader[None, None], 0)[0]
    columns = readings._replace(rotation=rotation, offset=offset)
    return Reading(*(np.einsum("an,an...->n...", weight / weight.sum(0), column) for column in columns))

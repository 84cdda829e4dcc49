"""The markers of one topic, kept as RViz keeps them, with a layer for each of their namespaces."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
from visualization_msgs.msg import Marker

from fruit_core.errors import InputError
from fruit_core.message_fields import seconds
from fruit_ros.viewer.sketch import Sketch
from fruit_ros.viewer.stage import Stage


class MarkerLayers:
    def __init__(self, stage: Stage, topic: str, complain: Callable[[str, str], None]) -> None:
        self._stage, self._topic, self._complain = stage, topic, complain
        self._markers: dict[tuple[str, int], tuple[Marker, float]] = {}
        """Each with the time at which it lapses."""
        self._changed: set[str] = set()
        self._drawn: dict[tuple[str, str], set[str]] = {}

    def update(self, markers: Iterable[Marker]) -> None:
        for marker in markers:
            if marker.action == Marker.DELETEALL:
                self._remove(key for key in self._markers if marker.ns in ("", key[0]))
            elif marker.action == Marker.DELETE:
                self._remove([(marker.ns, marker.id)])
            else:
                self._markers[marker.ns, marker.id] = marker, time.monotonic() + (seconds(marker.lifetime) or math.inf)
                self._changed.add(marker.ns)

    def draw(self) -> None:
        now = time.monotonic()
        self._remove(key for key, (_, lapses) in self._markers.items() if lapses < now)
        sketches = defaultdict(Sketch, {key: Sketch() for key in self._drawn if key[0] in self._changed})
        for marker, _ in self._markers.values():
            if marker.ns in self._changed:
                try:
                    sketches[marker.ns, marker.header.frame_id].add(marker)
                except InputError as error:
                    self._complain(self._topic, f"marker {marker.ns}/{marker.id} is left out: {error}")
        self._changed.clear()
        for key, sketch in sketches.items():
            anchor = self._stage.anchor(self._topic, *key)
            anchor.places = np.vstack([np.empty((0, 3)), *sketch.places])
            names = sketch.draw(self._stage.scene, anchor.node.name)
            for name in self._drawn.get(key, names) - names:
                self._stage.scene.remove_by_name(name)
            self._drawn[key] = names

    def _remove(self, keys: Iterable[tuple[str, int]]) -> None:
        for key in list(keys):
            if self._markers.pop(key, None):
                self._changed.add(key[0])

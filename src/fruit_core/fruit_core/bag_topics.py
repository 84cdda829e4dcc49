"""Which of a bag's topics belong to the camera."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonpath
from pathlib import PurePosixPath
from typing import Any

from fruit_core.bags import Bag
from fruit_core.errors import InputError

_RAW, _COMPRESSED, _INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))
_NEITHER = re.compile(r"(^|[/_])(ir|infra\d?|infrared|fruit/overlay)([/_]|$)")
_TRANSPORT = re.compile(r"/compressed(Depth)?$")
NO_DEPTH = "none"


@dataclass(frozen=True)
class BagTopics:
    colour: str
    colour_info: str | None
    depth: str | None
    depth_info: str | None


def choose_topics(bag: Bag, colour: str | None = None, depth: str | None = None, info: str | None = None) -> BagTopics:
    """Those that the user named, and the rest by what they hold. Never a guess between two cameras."""
    types = bag.types
    images = sorted(topic for topic, kind in types.items() if kind in (_RAW, _COMPRESSED))
    infos = sorted(topic for topic, kind in types.items() if kind == _INFO)
    if not images:
        raise InputError(f"has no Image or CompressedImage messages; its topics are {', '.join(types) or 'empty'}")
    # A raw topic stands for its compressed copies.
    distinct = [topic for topic in images if (raw := _TRANSPORT.sub("", topic)) == topic or raw not in images]
    roles = {topic: _role(topic, bag.first(topic)) for topic in distinct if not _NEITHER.search(topic)}
    colours, depths = ([topic for topic in roles if roles[topic] == role] for role in ("colour", "depth"))
    colour = _named(colour, images, "--image-topic") if colour else _only(colours or images, "--image-topic")
    if depth:
        depth = None if depth == NO_DEPTH else _named(depth, images, "--depth-topic")
    elif near := _nearest([topic for topic in depths if topic != colour], colour):
        # RealSense's driver offers depth both as measured and aligned to colour.
        aligned = [topic for topic in near if "aligned_depth_to_color" in topic]
        depth = _only(aligned or near, "--depth-topic")
    colour_info = _named(info, infos, "--info-topic") if info else _info_of(colour, infos)
    return BagTopics(colour, colour_info, depth, depth and _info_of(depth, infos))


def _role(topic: str, image: Any) -> str:
    encoding = image.encoding if hasattr(image, "encoding") else image.format
    if encoding.startswith(("16UC1", "32FC1")) or (encoding.startswith("mono16") and "depth" in topic):
        return "depth"
    return "grey" if encoding.startswith(("mono", "8UC1")) else "colour"


def _named(topic: str, choices: Sequence[str], option: str) -> str:
    for choice in choices:
        if choice.lstrip("/") == topic.lstrip("/"):
            return choice
    raise InputError(f"{option} {topic} is not one of {', '.join(choices) or 'its topics'}")


def _only(choices: Sequence[str], option: str) -> str:
    if len(choices) > 1:
        raise InputError(f"choose with {option} from {', '.join(choices)}")
    return choices[0]


def _nearest(topics: Sequence[str], other: str) -> list[str]:
    """Those whose namespace has the most in common with `other`'s."""
    shared = {topic: len(commonpath([topic.lstrip("/"), other.lstrip("/")])) for topic in topics}
    return [topic for topic in topics if shared[topic] == max(shared.values())]


def _info_of(image: str, infos: Sequence[str]) -> str | None:
    """By image_transport's rule it lies beside the image. Some drivers put it a level up."""
    for folder in PurePosixPath(_TRANSPORT.sub("", image)).parents[:2]:
        if (topic := str(folder / "camera_info")) in infos:
            return topic
    return None

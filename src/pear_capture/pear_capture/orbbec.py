"""An Orbbec Femto Bolt, through pyorbbecsdk: colour with aligned depth, stamped at exposure."""

import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import cache
from typing import Any

import numpy as np

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.errors import InputError

DEPTH_MODES = {"wide": (512, 512), "wide_full": (1024, 1024), "narrow": (640, 576), "narrow_binned": (320, 288)}
# Left to itself the SDK broadcasts for network cameras, and writes logs in the working folder.
_SDK_CONFIG = """<?xml version="1.0" encoding="UTF-8"?>
<Config>
  <Log><FileLogLevel>5</FileLogLevel><ConsoleLogLevel>5</ConsoleLogLevel></Log>
  <Device><EnumerateNetDevice>false</EnumerateNetDevice></Device>
</Config>
"""
_SDK_QUEUE, _CLOCK_FRAMES = 10, 300


@dataclass(frozen=True)
class Exposure:
    """In the camera's own units."""

    exposure: int
    gain: int
    white_balance: int


@dataclass(frozen=True)
class BoltFrame:
    rgb: Array
    millimetres: Array
    """uint16 depth of each colour pixel; zero where there is none."""
    camera: Camera
    stamp: float


@cache
def sdk() -> tuple[Any, Any]:
    """The SDK's module and its context. The settings hold only while that context lives, so it is kept for good."""
    try:
        import pyorbbecsdk
    except ImportError as error:
        raise InputError(f"the Femto Bolt needs `pip install --no-deps pyorbbecsdk2` ({error})") from error
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as config:
        config.write(_SDK_CONFIG)
        config.flush()
        return pyorbbecsdk, pyorbbecsdk.Context(config.name)


@contextmanager
def _reported(doing: str) -> Iterator[None]:
    kinds = RuntimeError, sdk()[0].OBError
    try:
        yield
    except kinds as error:
        raise InputError(f"the Orbbec camera failed to {doing}: {error}") from error


def find_device(serial: str = "") -> Any:
    with _reported("open (is another program using it, and are the udev rules installed?)"):
        devices = sdk()[1].query_devices()
        serials = [devices.get_device_serial_number_by_index(index) for index in range(devices.get_count())]
        if not serials:
            raise InputError("no Orbbec camera is on USB; check its cable, its power supply and the udev rules")
        if serial not in serials and (serial or len(serials) > 1):
            raise InputError(f"serial must be one of the cameras on USB, {', '.join(serials)}, not {serial!r}")
        return devices.get_device_by_index(serials.index(serial) if serial else 0)


class FemtoBolt:
    def __init__(self, serial: str, size: tuple[int, int], fps: int, depth_mode: str, latency: float) -> None:
        """`latency` is the least time from a frame's exposure to its arrival."""
        ob = self._ob = sdk()[0]
        self._device, self._latency = find_device(serial), latency
        self._delays: deque[float] = deque(maxlen=_CLOCK_FRAMES)
        self._device_time = 0.0
        self._align = ob.AlignFilter(align_to_stream=ob.OBStreamType.COLOR_STREAM)
        # Otherwise depth is an ideal pinhole's, and parts from the colour image toward its corners.
        self._align.set_config_value("TargetDistortion", 1)
        with _reported("start"):
            info = self._device.get_device_info()
            self.facts = {
                "model": info.get_name(),
                "serial": info.get_serial_number(),
                "firmware": info.get_firmware_version(),
                "connection": info.get_connection_type(),
            }
            self._pipeline, config = ob.Pipeline(self._device), ob.Config()
            config.enable_stream(self._profile("colour", ob.OBSensorType.COLOR_SENSOR, ob.OBFormat.RGB, size, fps))
            depth_size = DEPTH_MODES[depth_mode]
            config.enable_stream(self._profile("depth", ob.OBSensorType.DEPTH_SENSOR, ob.OBFormat.Y16, depth_size, fps))
            config.set_frame_aggregate_output_mode(ob.OBFrameAggregateOutputMode.FULL_FRAME_REQUIRE)
            self._pipeline.enable_frame_sync()
            self._pipeline.start(config)

    def close(self) -> None:
        with _reported("stop"):
            self._pipeline.stop()

    def read(self, timeout: float) -> BoltFrame | None:
        """The newest frame, passing over those that have queued up. None if no whole frame comes in time."""
        with _reported("give a frame"):
            frames = self._pipeline.wait_for_frames(round(1000 * timeout))
            for _ in range(_SDK_QUEUE):
                if frames is None or (newer := self._pipeline.wait_for_frames(1)) is None:
                    break
                frames = newer
            if frames is None or (colour := frames.get_color_frame()) is None:
                return None
            if (aligned := self._align.process(frames)) is None:
                return None
            depth, camera = aligned.as_frame_set().get_depth_frame(), _camera(colour)
            raw = depth.get_data().view(np.uint16).reshape(camera.height, camera.width)
            scale = depth.get_depth_scale()
            millimetres = raw if scale == 1 else np.rint(raw * np.float32(scale)).clip(0, 65535).astype(np.uint16)
            rgb = colour.get_data().reshape(camera.height, camera.width, 3)
            return BoltFrame(rgb, millimetres, camera, self._exposed_at(colour))

    def lock(self, wanted: Exposure | None = None) -> Exposure:
        """Hold these values, or else the present ones."""
        ids = self._ob.OBPropertyID
        settings = ids.OB_PROP_COLOR_EXPOSURE_INT, ids.OB_PROP_COLOR_GAIN_INT, ids.OB_PROP_COLOR_WHITE_BALANCE_INT
        with _reported("lock its exposure"):
            values = astuple(wanted) if wanted else [self._device.get_int_property(setting) for setting in settings]
            self._automatic(False)
            # The present values are written back too, so that this run has just what a later one will ask for.
            for setting, value in zip(settings, values, strict=True):
                self._device.set_int_property(setting, value)
            return Exposure(*(self._device.get_int_property(setting) for setting in settings))

    def unlock(self) -> None:
        with _reported("unlock its exposure"):
            self._automatic(True)

    def _automatic(self, on: bool) -> None:
        ids = self._ob.OBPropertyID
        for switch in ids.OB_PROP_COLOR_AUTO_EXPOSURE_BOOL, ids.OB_PROP_COLOR_AUTO_WHITE_BALANCE_BOOL:
            self._device.set_bool_property(switch, on)

    def _profile(self, name: str, sensor: Any, pixel_format: Any, size: tuple[int, int], fps: int) -> Any:
        profiles = [profile.as_video_stream_profile() for profile in self._pipeline.get_stream_profile_list(sensor)]
        modes = {(p.get_width(), p.get_height(), p.get_fps()): p for p in profiles if p.get_format() == pixel_format}
        if (*size, fps) not in modes:
            offered = ", ".join("{}x{} at {}".format(*mode) for mode in sorted(modes))
            raise InputError(f"the camera has no {name} mode of {size[0]}x{size[1]} at {fps} fps, only {offered}")
        return modes[(*size, fps)]

    def _exposed_at(self, frame: Any) -> float:
        """Wall time. The device's clock is tied to ours by the quickest recent frame, so a late one keeps its age."""
        device_time = frame.get_timestamp_us() * 1e-6
        if device_time <= self._device_time:
            self._delays.clear()
        self._device_time = device_time
        self._delays.append(frame.get_system_timestamp_us() * 1e-6 - device_time)
        return device_time + min(self._delays) - self._latency


def _camera(frame: Any) -> Camera:
    profile = frame.get_stream_profile().as_video_stream_profile()
    k, d = profile.get_intrinsic(), profile.get_distortion()
    distortion = d.k1, d.k2, d.p1, d.p2, d.k3, d.k4, d.k5, d.k6
    return Camera(k.width, k.height, k.fx, k.fy, k.cx, k.cy, distortion, "rational_polynomial")

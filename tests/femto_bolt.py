"""A Femto Bolt's stand-in. Only the device and its pipeline are replaced: frames, profiles and filters are the SDK's.

Run as a script, it is the real Orbbec node with this device.
"""

import json
import os
import threading
import time
from collections import deque
from functools import cache
from types import SimpleNamespace

import numpy as np
from scipy.spatial.transform import Rotation

from fruit_core.camera import Camera
from fruit_core.transforms import rigid
from pear_capture import orbbec

ob = orbbec.sdk()[0]
# Lenses like the real ones', in OpenCV's order. The colour one is stronger, so that a mistake shows.
COLOUR = Camera(
    320, 180, 188, 187, 161.5, 88.5, (0.3, -0.1, 0.004, -0.003, 0.04, 0.1, 0.02, 0.01), "rational_polynomial"
)
DEPTH = Camera(512, 512, 252, 252, 258, 254, (0.5, 0.1, 0, 0, 0, 0.8, 0.2, 0.02), "rational_polynomial")
T_COLOUR_DEPTH = rigid(Rotation.from_euler("x", -6, degrees=True).as_matrix(), [-0.032, -0.002, 0.004])
# A red card before a grey wall, near a corner of the image, in the colour camera's frame.
CARD, CARD_HALF, WALL = np.array([0.22, 0.1, 0.4]), 0.04, 0.6
LATENCY = 0.06


@cache
def trace(camera):
    """Whether each pixel sees the card, and its depth."""
    T_colour_camera = T_COLOUR_DEPTH if camera == DEPTH else np.eye(4)
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1)
    rays, origin = camera.rays(pixels.astype(float)) @ T_colour_camera[:3, :3].T, T_colour_camera[:3, 3]
    to_card, to_wall = ((z - origin[2]) / rays[..., 2] for z in (CARD[2], WALL))
    on_card = (abs(origin + rays * to_card[..., None] - CARD) < CARD_HALF).all(axis=-1)
    return on_card, np.where(on_card, to_card, to_wall).clip(0, 3)


def profile(camera, kind, pixel_format):
    made = ob.Frame.create_video_frame(kind, pixel_format, camera.width, camera.height)
    made = made.get_stream_profile().as_video_stream_profile()
    intrinsic, distortion = ob.OBCameraIntrinsic(), ob.OBCameraDistortion()
    for name in "width", "height", "fx", "fy", "cx", "cy":
        setattr(intrinsic, name, getattr(camera, name))
    for name, value in zip(("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"), camera.distortion, strict=True):
        setattr(distortion, name, value)
    distortion.model = ob.OBCameraDistortionModel.BROWN_CONRADY_K6
    made.set_intrinsic(intrinsic)
    made.set_distortion(distortion)
    return made


class Listed:
    """A real profile, with the frame rate that only a device can give it."""

    def __init__(self, real):
        self.real = real

    def as_video_stream_profile(self):
        return self

    def get_fps(self):
        return 15

    def __getattr__(self, name):
        return getattr(self.real, name)


class Bolt:
    """Device and pipeline in one. Like the SDK's, its queue keeps ten sets and hands out the oldest first."""

    def __init__(self, depth_scale=1.0, connection="USB3.2", firmware="1.1.3"):
        self.queue, self.arrived, self.depth_scale = deque(maxlen=10), threading.Condition(), depth_scale
        self.settings = {"EXPOSURE_INT": 156, "GAIN_INT": 3, "WHITE_BALANCE_INT": 4600}
        self.colour = profile(COLOUR, ob.OBFrameType.COLOR_FRAME, ob.OBFormat.RGB)
        self.depth = profile(DEPTH, ob.OBFrameType.DEPTH_FRAME, ob.OBFormat.Y16)
        extrinsic = ob.OBExtrinsic()
        extrinsic.rot, extrinsic.transform = T_COLOUR_DEPTH[:3, :3], 1000 * T_COLOUR_DEPTH[:3, 3]
        self.depth.bind_extrinsic_to(self.colour, extrinsic)
        self.rgb = np.where(trace(COLOUR)[0][..., None], [200, 0, 0], 90).astype(np.uint8)
        self.raw = np.rint(1000 * trace(DEPTH)[1] / depth_scale).astype(np.uint16)
        facts = {"name": "Femto Bolt", "serial_number": "CL8", "firmware_version": firmware}
        facts["connection_type"] = connection
        self.info = SimpleNamespace(**{f"get_{name}": fact.__str__ for name, fact in facts.items()})
        self.running = False

    def plug_in(self, patch=setattr):
        patch(orbbec, "find_device", lambda serial: self)
        patch(ob, "Pipeline", lambda device: device)
        enable = ob.Config.enable_stream
        patch(ob.Config, "enable_stream", lambda config, listed: enable(config, listed.real))
        return self

    def expose(self, when, late=0.0, with_depth=True):
        """Queue a frame. Its first pixels tell the true time of its exposure, and the settings then."""
        note = json.dumps([when, self.settings]).encode().ljust(3 * COLOUR.width)
        self.rgb[0] = np.frombuffer(note, np.uint8).reshape(-1, 3)
        frames = ob.Frame.create_frame_set()
        for made, pixels in [(self.colour, self.rgb), (self.depth, self.raw)][: 1 + with_depth]:
            frame = ob.Frame.create_frame_from_stream_profile(made)
            frame.update_data(pixels.tobytes())
            ob.Frame.set_frame_device_timestamp_us(frame, round(1e6 * (when % 1e7)))
            frame.set_system_timestamp_us(round(1e6 * (when + LATENCY + late)))
            if made is self.depth:
                frame.as_depth_frame().set_value_scale(self.depth_scale)
            frames.push_frame(frame)
        with self.arrived:
            self.queue.append(frames)
            self.arrived.notify()

    def stream(self, backlog=0.0):
        """Frames reach the pipeline `backlog` seconds after they reached the host."""
        while True:
            self.expose(time.time() - LATENCY - backlog)
            time.sleep(0.1)

    def wait_for_frames(self, milliseconds):
        with self.arrived:
            return self.queue.popleft() if self.arrived.wait_for(lambda: self.queue, milliseconds / 1000) else None

    def get_stream_profile_list(self, sensor):
        return [Listed(self.colour if sensor == ob.OBSensorType.COLOR_SENSOR else self.depth)]

    def get_device_info(self):
        return self.info

    def get_int_property(self, setting):
        return self.settings[setting.name.removeprefix("OB_PROP_COLOR_")]

    def set_bool_property(self, setting, value):
        self.settings[setting.name.removeprefix("OB_PROP_COLOR_")] = value

    def set_int_property(self, setting, value):
        if value > 10000:
            raise RuntimeError(f"{setting.name} is out of range")
        self.set_bool_property(setting, value)

    def enable_frame_sync(self):
        pass

    def start(self, config):
        self.running = config.get_enabled_stream_profile_list().get_count() == 2

    def stop(self):
        self.running = False


def note(rgb):
    """When a frame was truly exposed, and with what settings."""
    return json.loads(rgb[0].tobytes())


if __name__ == "__main__":
    from pear_capture.nodes.orbbec_node import main

    threading.Thread(target=Bolt().plug_in().stream, args=[float(os.environ.get("BACKLOG", 0))], daemon=True).start()
    status = main()
    # The streaming thread is still inside the SDK.
    os._exit(status)

"""The page: layers that can be switched off, each placed by TF, and where the browsers look."""

import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import viser

from fruit_core.arrays import Array
from fruit_core.errors import blame
from fruit_core.transforms import apply, unit
from fruit_ros.viewer.sketch import wxyz

_LEAST_RADIUS, _MARGIN = 0.1, 1.25
# A row's labels would hide its fruit.
_UNTICKED = ("id",)


class _Unshared(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Any visitor could otherwise have the robot's view put on a public relay."""


@dataclass
class Anchor:
    """A scene node that follows a TF frame, and is shown while its layer is ticked."""

    node: viser.FrameHandle
    switch: viser.GuiCheckboxHandle
    frame: str
    places: Array = field(default_factory=lambda: np.empty((0, 3)))
    """Points in `frame` that a view should hold."""
    T_fixed_frame: Array | None = None


class Stage:
    def __init__(self, host: str, port: int) -> None:
        # viser would wait for ever on an address that isn't this machine's.
        with blame(f"parameter viewer_host {host}"):
            socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        self.server = _Unshared(host, port, label="fruitpose", verbose=False)
        self.scene, gui = self.server.scene, self.server.gui
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server.get_port()}"
        gui.configure_theme(control_width="small", show_logo=False, show_share_button=False)
        gui.main_panel.dock_right()
        self.scene.configure_default_lights(cast_shadow=False)
        # Just under the floor, or it would flicker against a table there.
        self._grid = self.scene.add_grid("/floor", 4, 4, cell_size=0.1, section_size=0.5, position=(0, 0, -0.003))
        self.status: Any = gui.add_text("Tracks", "none received", disabled=True)
        self._fruit, self._up = False, np.array([0.0, 0, 1])
        self._aimed: set[tuple[int, bool]] = set()
        gui.add_button("Show everything").on_click(lambda event: self._aimed.discard((event.client_id, self._fruit)))
        self._folders: dict[str, viser.GuiFolderHandle] = {}
        self._switches: dict[tuple[str, str], viser.GuiCheckboxHandle] = {}
        self.anchors: dict[tuple[str, str, str], Anchor] = {}

    @property
    def watched(self) -> bool:
        return bool(self.server.get_clients())

    def anchor(self, group: str, layer: str, frame: str) -> Anchor:
        if group not in self._folders:
            self._folders[group] = self.server.gui.add_folder(group)
        if (group, layer) not in self._switches:
            with self._folders[group]:
                self._switches[group, layer] = self.server.gui.add_checkbox(layer or "markers", layer not in _UNTICKED)
        if (key := (group, layer, frame)) not in self.anchors:
            node = self.scene.add_frame(f"/{len(self.anchors)}", show_axes=False, visible=False)
            self.anchors[key] = Anchor(node, self._switches[group, layer], frame)
        return self.anchors[key]

    def place(self, fixed_frame: str, locate: Callable[[str], Array | None]) -> None:
        """`locate` gives a frame's pose in the fixed one. What it can't place is hidden, never drawn elsewhere."""
        if (optical := "optical" in fixed_frame) == self._grid.visible:
            self._grid.visible, self._up = not optical, np.array([0.0, -1, 0] if optical else [0.0, 0, 1])
            self.scene.set_up_direction(self._up)
        poses = {frame: locate(frame) for frame in {one.frame for one in self.anchors.values() if len(one.places)}}
        for anchor in self.anchors.values():
            anchor.T_fixed_frame = T = poses.get(anchor.frame)
            anchor.node.visible = anchor.switch.value and T is not None
            if T is not None:
                anchor.node.wxyz, anchor.node.position = wxyz(T), T[:3, 3]

    def aim(self, fruit: bool) -> None:
        """Turn each browser to what is shown: when it comes, when the first fruit does, and when it asks."""
        self._fruit, clients = fruit or self._fruit, self.server.get_clients()
        shown = [one for one in self.anchors.values() if one.node.visible and len(one.places)]
        for number, client in clients.items():
            if shown and (number, self._fruit) not in self._aimed:
                self._aimed.add((number, self._fruit))
                client.camera.position, client.camera.look_at = self._overview(shown, client.camera.fov)
                client.camera.up_direction = self._up

    def _overview(self, shown: list[Anchor], field_of_view: float) -> tuple[Array, Array]:
        """From over the robot's camera's shoulder."""
        poses = [(one, one.T_fixed_frame) for one in shown if one.T_fixed_frame is not None]
        points = np.vstack([apply(T, one.places) for one, T in poses])
        centre = (points.min(0) + points.max(0)) / 2
        radius = max(_MARGIN * np.linalg.norm(points - centre, axis=1).max(), _LEAST_RADIUS)
        ahead = next((T[:3, 2] for one, T in poses if "optical" in one.frame), np.array([1.0, 0, 0]))
        ahead = unit(ahead - (ahead @ self._up) * self._up + (0.01, 0, 0))
        back = unit(0.7 * self._up - ahead + 0.9 * np.cross(ahead, self._up))
        return centre + back * radius / np.sin(field_of_view / 2), centre

"""Headless Chromium, driven through its DevTools protocol and kept to loopback."""

import base64
import io
import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from websockets.sync.client import connect

from fruit_core.processes import child_process

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
_FLAGS = """--headless --disable-gpu --enable-unsafe-swiftshader --disable-quic --no-first-run --no-proxy-server
--disable-background-networking --disable-component-update --disable-sync --remote-debugging-port=0"""


class Page:
    def __init__(self, socket, url, size):
        self._socket, self._number, self._session = socket, 0, {}
        target = self._call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self._call("Target.attachToTarget", targetId=target, flatten=True)
        width, height = size
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self._call("Page.navigate", url=url)

    def evaluate(self, script):
        return self._call("Runtime.evaluate", expression=script, returnByValue=True)["result"].get("value")

    def has_input(self, value):
        return value in (self.evaluate("[...document.querySelectorAll('input')].map(input => input.value)") or ())

    def screenshot(self):
        picture = base64.b64decode(self._call("Page.captureScreenshot")["data"])
        return np.asarray(Image.open(io.BytesIO(picture)).convert("RGB"))

    def _call(self, method, **params):
        self._number += 1
        self._socket.send(json.dumps({"id": self._number, "method": method, "params": params, **self._session}))
        while (answer := json.loads(self._socket.recv(300))).get("id") != self._number:
            pass
        return answer["result"]


@contextmanager
def browsing(url, profile, size=(800, 500)):
    command = [
        shutil.which("chromium"),
        *_FLAGS.split(),
        f"--user-data-dir={profile}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "about:blank"]
    # The system's Chromium must not load this environment's libraries.
    env = {"PATH": os.defpath, "HOME": str(profile)}
    with child_process(command, env=env, stderr=subprocess.DEVNULL) as process:
        record, deadline = profile / "DevToolsActivePort", time.monotonic() + 120
        while not (record.exists() and len(lines := record.read_text().split()) == 2):
            assert process.poll() is None and time.monotonic() < deadline, "Chromium didn't start"
            time.sleep(0.1)
        with connect(f"ws://127.0.0.1:{lines[0]}{lines[1]}", max_size=None, proxy=None, open_timeout=120) as socket:
            yield Page(socket, url, size)

"""franky-sim in a thread of the test's own, with the true path that it took."""

import time
from contextlib import contextmanager
from threading import Thread

import numpy as np

from franka_arm.kinematics import HOME
from franka_arm.simulation.simulator import Simulator


def until(find, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


class Bench(Simulator):
    def __init__(self, pace):
        self.batches = []
        super().__init__(HOME, 0.08, self.batches.append, pace)

    def path(self):
        """Rows of time, joints and width since the last call."""
        until(lambda: self.rest is not None)
        rows = np.concatenate([np.zeros((0, 9)), *self.batches])
        self.batches.clear()
        return rows

    def reset(self):
        self.fault, self.packet_loss, self.pace = None, 0, 0
        self.guide(HOME)
        self.release()
        self.path()


@contextmanager
def bench(pace=0):
    simulator = Bench(pace)
    thread = Thread(target=simulator.run)
    thread.start()
    try:
        yield simulator
    finally:
        simulator.running = False
        thread.join()

"""The simulator's loop. It waits for each of the client's commands, so a busy machine changes nothing but the pace.

Its time passes only while the arm or the fingers move, and then as fast as it can.
"""

import os
import time
from collections.abc import Callable
from random import Random
from select import select
from threading import Lock

import numpy as np
from franky_sim.franka_robot_protocol import MoveStatus, RobotMode

from franka_arm.simulation.body import STEP_MS
from franka_arm.simulation.servers import ArmServer, Robot
from fruit_core.arrays import Array

FAULTS = {
    "reflex": "a collision reflex",
    "user_stop": "the user stop, until it is released",
    "drop_link": "a lost link",
    "push": "a push that bends joint 2 by 0.05 rad",
}

_HANDSHAKE_MS, _FAULT_AFTER_MS, _LONGEST_SETTLING_MS = 10, 100, 2000
_IDLE_SECONDS = (0.002, 0.04)
_BATCH_ROWS = 250


class Simulator:
    """`record` gets the true path as rows of simulator time, seven joints and the fingers' width."""

    def __init__(self, joints: Array, opening: float, record: Callable[[Array], None], pace: float = 0) -> None:
        """`pace` is the most simulated seconds in a wall second; 0 is no limit."""
        self.robot, self._record, self.pace = Robot(joints, opening), record, pace
        # franky's port is fixed, so each simulator takes an address of its own.
        pid = os.getpid()
        self._server = ArmServer(self.robot, (f"127.{first}.{pid >> 8 & 255}.{pid & 255}" for first in range(100, 255)))
        self._server.init()
        self.address: str = self._server.hostname
        self.fault: str | None = None
        """One of FAULTS, to strike in this motion or the next."""
        self.packet_loss, self._random = 0.0, Random(0)
        """The share of a motion's packets that are lost, as some are on a real link."""
        self.running = True
        self.rest: Array | None = None
        """The true joints, or None while anything moves."""
        self._milliseconds, self._rows = 0, []  # type: tuple[int, list[list[float]]]
        self._active_at, self._lock = time.monotonic(), Lock()
        self._come_to_rest()

    def run(self) -> None:
        server, hand = self._server, self._server.gripper_server
        try:
            while self.running:
                # A client that has just spoken wants a state soon. Otherwise few will do.
                pause = np.clip((time.monotonic() - self._active_at) / 2, *_IDLE_SECONDS)
                if select([server.tcp, hand.tcp], [], [], pause)[0]:
                    self._active_at = time.monotonic()
                with self._lock:
                    server.process_commands()
                    if server.current_motion_id:
                        self._follow()
                    elif hand.is_busy():
                        self._grip()
                    server.send_state()
        finally:
            server.reset_state()
            hand.reset_state()
            server.cleanup()

    def guide(self, joints: Array) -> None:
        """A person takes the arm to these joints, and holds it until `release`."""
        with self._lock:
            self._server.mode = RobotMode.kGuiding
            self.robot.body.place(joints)
            self._milliseconds += STEP_MS
            self._come_to_rest()

    def release(self) -> None:
        """End hand guiding, or release the user stop."""
        if self._server.mode != RobotMode.kReflex:
            self._server.mode = None

    def _follow(self) -> None:
        server, robot = self._server, self.robot
        self.rest, began, ticks, finished, bend = None, time.monotonic(), 0, False, np.zeros(7)
        while not finished:
            if ticks > _HANDSHAKE_MS and self.packet_loss and self._random.random() < self.packet_loss:
                server.extrapolate()
            elif (command := self._next_command(is_first=not ticks)) is None:
                break
            else:
                finished = server.obey(command)
            ticks += 1
            if not ticks % STEP_MS:
                robot.body.step(robot.commands[0] + bend)
                self._advance(began, ticks)
            if self.fault and (finished or ticks >= _FAULT_AFTER_MS):
                fault, self.fault = self.fault, None
                if fault == "push":
                    bend[1] = 0.05
                else:
                    self._strike(fault)
                    finished = False
                    break
        self._settle(np.array(robot.commands[0]) if finished and not bend.any() else None)
        if finished:
            server.finish(MoveStatus.kSuccess)

    def _next_command(self, is_first: bool) -> bytes | None:
        """Send a state and wait for the answer, however long it takes. None if the motion is ended another way."""
        server, pause = self._server, 0.002 if is_first else 0.2
        server.send_arm_state()
        while self.running and server.current_motion_id:
            udp, tcp = server.udp, server.tcp
            if tcp in (ready := select([udp, tcp], [], [], pause)[0]):
                server.process_commands()
            elif ready:
                return udp.recv(512)
            elif is_first:
                # libfranka reads a few states before its first command.
                server.send_arm_state()
                pause = min(2 * pause, 0.2)
        return None

    def _strike(self, fault: str) -> None:
        server = self._server
        if fault == "drop_link":
            server.reset_state()
        else:
            server.mode = RobotMode.kReflex if fault == "reflex" else RobotMode.kUserStopped
            server.finish(MoveStatus.kReflexAborted if fault == "reflex" else MoveStatus.kEmergencyAborted)

    def _settle(self, target: Array | None) -> None:
        body = self.robot.body
        for _ in range(_LONGEST_SETTLING_MS // STEP_MS):
            body.brake() if target is None else body.step(target)
            self._server.skip(STEP_MS)
            self._advance()
            if body.is_still():
                break
        self._come_to_rest(target)

    def _grip(self) -> None:
        server, hand = self._server, self._server.gripper_server
        self.rest, began, ticks = None, time.monotonic(), 0
        while self.running and hand.is_busy():
            ticks += 1
            if not ticks % STEP_MS:
                self._advance(began, ticks)
            if not ticks % 50:
                hand.process_commands()
                server.skip(49)
                server.send_arm_state()
            hand.tick()
        server.skip(ticks % 50)
        self._come_to_rest(np.array(self.robot.commands[0]))

    def _advance(self, began: float = 0, ticks: int = 0) -> None:
        self._milliseconds += STEP_MS
        self._note()
        if len(self._rows) >= _BATCH_ROWS:
            self._flush()
        if self.pace and (early := began + ticks / 1000 / self.pace - time.monotonic()) > 0:
            time.sleep(early)

    def _come_to_rest(self, target: Array | None = None) -> None:
        body = self.robot.body
        body.place(body.joints.copy())
        self.robot.hold(body.joints if target is None else target)
        if not self._rows:
            self._note()
        self._flush()
        self.rest, self._active_at = body.joints.copy(), time.monotonic()

    def _note(self) -> None:
        self._rows.append([self._milliseconds / 1000, *self.robot.body.joints.tolist(), self.robot.hand_width])

    def _flush(self) -> None:
        rows, self._rows = self._rows, []
        self._record(np.array(rows))

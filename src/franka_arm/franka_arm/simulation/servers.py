"""franky-sim's two protocol servers, on loopback, with a quick state packet and with faults.

franky-sim has no interface for these, so this reaches for private names, and its version is pinned.
"""

import socket
import struct
from collections.abc import Iterable
from typing import Any

from franky_sim import FrankaRobotServer, FrankaServer
from franky_sim.franka_gripper_protocol import GripperCommandStatus
from franky_sim.franka_gripper_server import FrankaGripperServer
from franky_sim.franka_robot_protocol import (
    AutomaticErrorRecoveryCommand,
    BaseCommand,
    MoveCommand,
    MoveStatus,
    RobotCommand,
    RobotMode,
)
from franky_sim.franka_robot_state import FrankaRobotState
from franky_sim.franka_server import NonBlockingReceiver

from franka_arm.kinematics import T_FLANGE_TCP, flange_pose
from franka_arm.simulation.body import Body
from fruit_core.arrays import Array

# A state packet has q, q_d, dq, dq_d and ddq_d in a row. A command starts with its number and q_c.
_JOINTS_AT, _JOINTS = 147 * 4, struct.Struct("<35f")
_COMMAND, _FINISHED_AT = struct.Struct("<Q7d"), 313
_JOINT_REFLEX = tuple(index == 6 for index in range(41))


class Robot:
    """What the servers ask of a robot."""

    has_gripper = True

    def __init__(self, joints: Array, opening: float) -> None:
        self.body = Body(joints)
        self.commands = [tuple(joints)] * 3
        """The last three commanded positions, a millisecond apart, newest first."""
        self.opening = self.hand_width = self.hand_goal = opening
        self.hand_speed = 0.0
        self.load: tuple[float, Any, Any] = 0.0, (0.0,) * 3, (0.0,) * 9

    @property
    def state(self) -> FrankaRobotState:
        q, (mass, centre, inertia) = self.body.joints, self.load
        tool, offset = tuple((flange_pose(q) @ T_FLANGE_TCP).T.ravel()), tuple(T_FLANGE_TCP.T.ravel())
        poses = {"O_T_EE": tool, "O_T_EE_d": tool, "O_T_EE_c": tool, "F_T_EE": offset, "F_T_NE": offset}
        load = {"m_ee": 0.73, "m_load": mass, "F_x_Cload": centre, "I_load": inertia}
        return FrankaRobotState(q=tuple(q), q_d=self.commands[0], control_command_success_rate=1.0, **poses, **load)

    inner_state = state

    def hold(self, joints: Array) -> None:
        self.commands = [tuple(joints)] * 3

    def set_load(self, *load: Any) -> None:
        self.load = load

    def set_hand_goal(self, width: float, speed: float, _force: float) -> None:
        self.hand_goal, self.hand_speed = min(max(width, 0), self.opening), speed

    def _set_server(self, server: FrankaServer) -> None:
        pass


class _Loopback(FrankaServer):
    def _setup_udp_connection(self, network_udp_port: int) -> None:
        """As franky-sim's, which listens on every interface."""
        udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        udp.bind((self.hostname, 0))
        udp.setblocking(False)
        self._FrankaServer__client_udp_port, self._FrankaServer__udp_socket = network_udp_port, udp
        self._FrankaServer__udp_receiver = NonBlockingReceiver(udp)

    @property
    def udp(self) -> socket.socket:
        return self._FrankaServer__udp_socket

    @property
    def tcp(self) -> socket.socket:
        """The client's connection, or else the socket that waits for one."""
        return self._tcp_socket or self._FrankaServer__server_socket


class HandServer(_Loopback, FrankaGripperServer):
    def is_busy(self) -> bool:
        return self._pending_command_id is not None

    def tick(self) -> None:
        """One millisecond. franky-sim answers once the fingers have been still for a hundred."""
        robot = self._robot
        if (gap := robot.hand_goal - robot.hand_width) and abs(gap) > (step := robot.hand_speed / 1000):
            robot.hand_width += step if gap > 0 else -step
        else:
            robot.hand_width = robot.hand_goal
            self._check_motion_state()

    def stop(self, command_id: int, tcp_socket: socket.socket) -> None:
        # franky-sim would leave the interrupted command unanswered.
        if self.is_busy():
            pending = self._pending_tcp_socket, self._pending_command_type, self._pending_command_id
            BaseCommand.send_response(*pending, GripperCommandStatus.kUnsuccessful, b"", "H", "H")
        super().stop(command_id, tcp_socket)

    def _post_process_commands(self) -> None:
        pass


class _Move(MoveCommand):
    def handle(self, server: "ArmServer") -> None:
        if server.mode is None:
            super().handle(server)
        else:
            self.reply(MoveStatus.kCommandNotPossibleRejected)


class _Recovery(AutomaticErrorRecoveryCommand):
    def handle(self, server: "ArmServer") -> None:
        server.mode = None if server.mode == RobotMode.kReflex else server.mode
        super().handle(server)


class ArmServer(_Loopback, FrankaRobotServer):
    """It follows joint positions only, which is all that the driver sends."""

    def __init__(self, robot: Robot, addresses: Iterable[str]) -> None:
        self.mode: RobotMode | None = None
        """A reflex, the user stop or hand guiding."""
        self._packet, self._packet_key = bytearray(), ()  # type: tuple[bytearray, tuple[Any, ...]]
        super().__init__(robot, addresses)
        self._FrankaServer__command_class_map |= {
            RobotCommand.kMove: _Move,
            RobotCommand.kAutomaticErrorRecovery: _Recovery,
        }

    def obey(self, datagram: bytes) -> bool:
        """Take in a command, and say whether it is the motion's last."""
        commands = self.robot.commands
        commands[:] = _COMMAND.unpack_from(datagram)[1:], commands[0], commands[1]
        return bool(datagram[_FINISHED_AT])

    def extrapolate(self) -> None:
        """As a robot does when a packet is lost."""
        now, before, earlier = commands = self.robot.commands
        commands[:] = tuple(3 * a - 3 * b + c for a, b, c in zip(now, before, earlier, strict=True)), now, before
        self.skip(1)

    def finish(self, status: MoveStatus) -> None:
        self.stop_motion(send_preemption_signal=False)
        BaseCommand.send_response(self._tcp_socket, RobotCommand.kMove, self.current_motion_id, status)
        self.reset_current_motion_id()

    def send_arm_state(self) -> None:
        FrankaServer.send_state(self)

    def skip(self, milliseconds: int) -> None:
        """A packet's number is the robot's clock."""
        self._FrankaServer__message_id += milliseconds

    def _bind_children(self, hostname: str) -> None:
        self._FrankaRobotServer__gripper_server = hand = HandServer(self.robot, hostname)
        hand.init()

    def _post_process_commands(self) -> None:
        pass

    def _handle_udp_command(self, command_data: bytes) -> None:
        """Commands that arrive after their motion has ended."""

    def _process_udp_commands(self) -> None:
        if not self.current_motion_id:
            super()._process_udp_commands()

    def _get_state_bytes(self) -> bytes:
        robot, body = self.robot, self.robot.body
        # Packing all of a state takes longer than the rest of a tick, so a motion changes only the joints in it.
        if (key := (self.current_motion_id or body.joints.tobytes(), self.mode, robot.load)) != self._packet_key:
            state, errors = self.robot_state, _JOINT_REFLEX if self.mode == RobotMode.kReflex else (False,) * 41
            state = state.replace(
                robot_mode=state.robot_mode if self.mode is None else self.mode, errors=errors, reflex_reason=errors
            )
            self._packet, self._packet_key = bytearray(state.pack_state()), key
        now, before, earlier = robot.commands
        rates = [1e3 * (a - b) for a, b in zip(now, before, strict=True)]
        changes = [1e6 * (a - 2 * b + c) for a, b, c in zip(now, before, earlier, strict=True)]
        _JOINTS.pack_into(
            self._packet, _JOINTS_AT, *body.joints.tolist(), *now, *body.velocities.tolist(), *rates, *changes
        )
        return bytes(self._packet)

"""The harvester as a node: the Harvest action. The executor takes goals in, and one thread carries them out."""

from contextlib import ExitStack, suppress
from queue import Empty, Queue
from threading import Thread

from fruit_interfaces.action import Harvest as HarvestAction
from fruit_interfaces.msg import FruitOutcome
from rclpy.action import ActionClient, ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from franka_arm.nodes.client import ArmClient
from fruit_core.errors import InputError
from fruit_ros import topics
from fruit_ros.latched import LATCHED
from fruit_ros.parameters import declare
from fruit_ros.spinning import spin
from harvest_planner.harvest import Harvest
from harvest_planner.nodes.judge_node import config_file
from harvest_planner.nodes.markers import to_pick_markers
from harvest_planner.nodes.robot import RosRobot
from harvest_planner.nodes.senses import Senses
from harvest_planner.nodes.settings import Settings
from harvest_planner.picks import Pick
from harvest_planner.ports import Listener
from harvest_planner.row import Row, basket
from harvest_planner.tool import Tool

ACTION, MARKERS = "harvest", "harvest/markers"
_PERIOD = 0.05


class PlannerNode(Listener):
    def __init__(self, node: Node, stack: ExitStack) -> None:
        self._node, self._settings = node, (settings := declare(node, Settings))
        if settings.robot_ip and not settings.use_depth:
            raise InputError("use_depth:=false would move a real arm through space that it has not seen")
        self._row = Row.read(settings.row or config_file("harvest_row.yaml"))
        client = ArmClient(not settings.robot_ip, node.get_namespace(), gripper_action=settings.gripper_action)
        arm = stack.enter_context(client)
        self._workcell = arm.workcell()
        basket(self._workcell)
        self._tool = Tool.read(settings.gripper or config_file("harvest_gripper.yaml"), self._workcell.gripper)
        stale_after = settings.sim_stale_after if arm.simulated else settings.stale_after
        self._robot = RosRobot(arm, Senses(node, settings.use_depth), self._tool.speed, stale_after)
        self._markers = node.create_publisher(MarkerArray, MARKERS, LATCHED)
        self._clear_tracks = node.create_client(Trigger, topics.CLEAR_TRACKS)
        self._goals: Queue[tuple[ServerGoalHandle, Future]] = Queue()
        self._handle: ServerGoalHandle | None = None
        self._interrupted: Harvest | None = None
        self._busy = self._closing = False
        self._failure: Exception | None = None
        callbacks = {"goal_callback": self._admit, "cancel_callback": lambda _: CancelResponse.ACCEPT}
        stack.callback(ActionServer(node, HarvestAction, ACTION, self._execute, **callbacks).destroy)
        self._starter = ActionClient(node, HarvestAction, ACTION) if settings.autostart else None
        self._started = False
        node.create_timer(_PERIOD, self._supervise)
        self._thread = Thread(target=self._work)
        self._thread.start()
        stack.callback(self._close)

    def phase(self, name: str, fruit_id: int, picked: int, remaining: int) -> None:
        if handle := self._handle:
            feedback = HarvestAction.Feedback(phase=name, fruit_id=fruit_id, picked=picked, remaining=remaining)
            handle.publish_feedback(feedback)
        if name == "verify":
            self._node.get_logger().info(f"picked fruit {fruit_id}: {picked} so far, {remaining} to try")

    def planned(self, picks: list[Pick]) -> None:
        self._markers.publish(to_pick_markers(self._tool, picks))

    def _admit(self, _: HarvestAction.Goal) -> GoalResponse:
        was_busy, self._busy = self._busy, True
        return GoalResponse.REJECT if was_busy else GoalResponse.ACCEPT

    async def _execute(self, handle: ServerGoalHandle) -> HarvestAction.Result:
        self._robot.reason_to_stop, self._handle = "", handle
        self._goals.put((handle, done := Future(executor=self._node.executor)))
        result = await done
        (handle.succeed if result.success else handle.canceled if handle.is_cancel_requested else handle.abort)()
        self._handle, self._busy = None, False
        return result

    def _supervise(self) -> None:
        if self._failure:
            raise self._failure
        if self._starter and not self._started and self._starter.server_is_ready():
            self._started = True
            self._starter.send_goal_async(HarvestAction.Goal())
        if self._handle:
            if self._handle.is_cancel_requested:
                self._robot.reason_to_stop = "cancelled"
            self._robot.supervise()

    def _close(self) -> None:
        self._closing, self._robot.reason_to_stop = True, "the planner is shutting down"
        while self._thread.is_alive():
            self._robot.supervise()
            self._thread.join(_PERIOD)

    def _work(self) -> None:
        try:
            while not self._closing:
                with suppress(Empty):
                    handle, done = self._goals.get(timeout=4 * _PERIOD)
                    done.set_result(self._harvest(handle.request))
        except Exception as error:
            self._failure = error

    def _harvest(self, goal: HarvestAction.Goal) -> HarvestAction.Result:
        plan_only, logger, harvest = goal.plan_only or self._settings.plan_only, self._node.get_logger(), None
        try:
            harvest = Harvest(self._workcell, self._tool, self._row, self._settings.rules, self._robot, self)
            self._robot.get_ready(not plan_only, lambda: logger.warning("the harvest waits for pear-capture confirm"))
            if plan_only:
                message = f"planned {len(harvest.plan_only(goal.max_fruit))} picks, and moved nothing"
            else:
                self._run(harvest, goal.max_fruit)
                message = f"picked {len(harvest.ledger.picked)} of {len(harvest.ledger.entries)} ripe fruit seen"
        except InputError as error:
            logger.error(f"stopped: {(message := self._robot.reason_to_stop or str(error))}")
            return _result(harvest, False, message)
        logger.info(message)
        return _result(harvest, True, message)

    def _run(self, harvest: Harvest, max_fruit: int) -> None:
        if self._interrupted:
            self._interrupted.withdraw()
        # The robot may have moved along the row since those were seen.
        if self._clear_tracks.service_is_ready():
            self._clear_tracks.call(Trigger.Request(), timeout_sec=self._settings.sim_stale_after)
        self._interrupted = harvest
        harvest.run(max_fruit)
        self._interrupted = None


def _result(harvest: Harvest | None, success: bool, message: str) -> HarvestAction.Result:
    result = HarvestAction.Result(success=success, message=message)
    if harvest:
        result.picked, result.looks, result.arm_time = len(harvest.ledger.picked), harvest.looks, harvest.arm_time
        result.planning_time, result.planning_cpu_time = harvest.planning.wall, harvest.planning.cpu
        for entry in harvest.ledger.entries:
            fruit = entry.fruit
            outcome = FruitOutcome(id=fruit.id, ripeness=fruit.ripeness, attempts=entry.attempts, outcome=entry.outcome)
            outcome.position.x, outcome.position.y, outcome.position.z = fruit.centre.tolist()
            result.fruits.append(outcome)
    return result


def main() -> int:
    return spin("planner", PlannerNode)

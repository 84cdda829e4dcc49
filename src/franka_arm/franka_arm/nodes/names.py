"""The arm's topics, services and actions."""

from rclpy.qos import DurabilityPolicy, QoSProfile

JOINT_STATES = "joint_states"
DESCRIPTION = "robot_description"
MARKERS = "arm/markers"
CAMERA_POSE = "camera/pose"
SIM_ADDRESS = "sim/address"
SIM_RENDER = "sim/render"
TRUE_JOINT_STATES = "sim/true_joint_states"

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
TRUE_PATH_QOS = QoSProfile(depth=400, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def prefix(simulated: bool) -> str:
    """Goes before move, gripper, confirm, pause, heartbeat and status, so that no goal reaches the wrong arm."""
    return "sim_arm" if simulated else "arm"

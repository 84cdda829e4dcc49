"""Between ROS messages and our own values."""

import array
from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Pose, Transform, TransformStamped, Vector3
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.fruit import Fruit
from fruit_core.message_fields import pose_numbers
from fruit_core.message_fields import seconds as seconds
from fruit_core.message_fields import to_camera as to_camera
from fruit_core.transforms import from_quaternion, quaternion_xyzw


def to_poses(transforms: Sequence[Array]) -> list[Pose]:
    if not transforms:
        return []
    stacked, poses = np.array(transforms), []
    for position, turn in zip(stacked[:, :3, 3].tolist(), quaternion_xyzw(stacked).tolist(), strict=True):
        poses.append(pose := Pose())
        pose.position.x, pose.position.y, pose.position.z = position
        pose.orientation.x, pose.orientation.y, pose.orientation.z, pose.orientation.w = turn
    return poses


def to_matrix(message: Pose | Transform) -> Array:
    """Raises InputError for a pose that is not one, such as a quaternion left at zero."""
    numbers = pose_numbers(message)
    return from_quaternion(numbers[3:], numbers[:3])


def to_transform(header: Header, child: str, T_parent_child: Array) -> TransformStamped:
    transform = Transform(
        translation=to_vector(T_parent_child[:3, 3]), rotation=to_poses([T_parent_child])[0].orientation
    )
    return TransformStamped(header=header, child_frame_id=child, transform=transform)


def to_vector(values: Array) -> Vector3:
    x, y, z = values.tolist()
    return Vector3(x=x, y=y, z=z)


def to_image(header: Header, pixels: Array) -> Image:
    """uint8 RGB, or uint16 millimetres."""
    height, width = pixels.shape[:2]
    encoding = "rgb8" if pixels.ndim == 3 else "16UC1"
    # rclpy takes an array.array as it is, and checks anything else element by element.
    data = array.array("B", pixels.tobytes())
    return Image(header=header, height=height, width=width, encoding=encoding, step=len(data) // height, data=data)


def to_camera_info(header: Header, camera: Camera) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=camera.width,
        height=camera.height,
        distortion_model=camera.distortion_model,
        d=list(camera.distortion or [0.0] * 5),
        k=camera.K.ravel(),
        r=np.eye(3).ravel(),
        p=np.c_[camera.K, np.zeros(3)].ravel(),
    )


def to_detections(header: Header, fruits: Sequence[Fruit], scores: Sequence[float]) -> Detection3DArray:
    """Each detection has two results: its category with its score, and `ripe` with its ripeness."""
    detections = []
    for fruit, score, pose in zip(fruits, scores, to_poses([fruit.T_camera_fruit for fruit in fruits]), strict=True):
        detections.append(detection := Detection3D(header=header))
        detection.bbox.center, detection.bbox.size = pose, to_vector(fruit.size)
        for name, value in ((fruit.category, score), ("ripe", fruit.ripeness)):
            detection.results.append(result := ObjectHypothesisWithPose())
            result.hypothesis.class_id, result.hypothesis.score, result.pose.pose = name, float(value), pose
    return Detection3DArray(header=header, detections=detections)

"""Topic names that more than one node uses. The camera's are those of Orbbec's ROS driver."""

COLOUR = "camera/color/image_raw"
COMPRESSED = "camera/color/image_raw/compressed"
COLOUR_INFO = "camera/color/camera_info"
DEPTH = "camera/depth/image_raw"
DEPTH_INFO = "camera/depth/camera_info"
DETECTIONS = "fruit/detections"
OVERLAY = "fruit/overlay"

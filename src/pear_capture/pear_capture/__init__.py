"""The capture rig: viewpoints, the Orbbec camera, hand-eye calibration, recording and pose labels."""

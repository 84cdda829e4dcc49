"""A Franka arm as a node: kinematics, planning around a workcell, the franky driver and its simulator."""

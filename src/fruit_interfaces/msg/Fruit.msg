# One tracked fruit, in the frame of its FruitArray. Lengths are metres.

# The same for as long as the fruit is tracked.
uint32 id
string category
# 0 to 1: how far the skin has coloured.
float64 ripeness
# 0 to 1: how sure it is that this is a fruit.
float64 score
# The fruit frame: origin at the centre of the body's box, +z from tip to stem.
geometry_msgs/PoseWithCovariance pose
# The body's box along the fruit's x, y and z, without calyx or stem.
geometry_msgs/Vector3 size
# Warps the category's base mesh. FruitMesh holds the result.
float64[] lattice
# Where the stem joins the body, in the array's frame.
geometry_msgs/Point stem_point
# Changes when the mesh has changed noticeably.
uint32 shape_revision

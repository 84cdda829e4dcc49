# The surface of the Fruit with this id, as it was at this shape_revision.
uint32 id
uint32 shape_revision
# Closed, in metres, in the fruit frame: that Fruit's pose places it.
shape_msgs/Mesh mesh

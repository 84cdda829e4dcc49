# A mesh for every tracked fruit. The header is that of the FruitArray they were taken from.
std_msgs/Header header
FruitMesh[] meshes

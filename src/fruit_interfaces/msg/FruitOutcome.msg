# What a harvest did about one tracked fruit.
uint32 id
# In the robot's base frame.
geometry_msgs/Point position
float64 ripeness
uint32 attempts
# "picked", "planned", or the reason why it was left.
string outcome

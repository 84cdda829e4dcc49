# Every tracked fruit, in view or not. The header has the fixed frame and the stamp of the newest image used.
std_msgs/Header header
Fruit[] fruits

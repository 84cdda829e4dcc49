# The nodes of perception.launch.py. Each argument sets the parameter of its name.
- package: seed_perception
  executable: perception_node
  name: perception
  parameters: perception.yaml
  arguments:
    model: A model folder, in place of the shipped one
    min_score: The least score that is published
    provider: auto, cpu or cuda
    fixed_frame: The TF frame that tracks are in

# What `./run setup --cuda` changes in environment.yml. PyPI's builds of both use CUDA 13, and PyTorch brings its libraries.
without: pytorch-cpu torchvision onnxruntime
dependencies:
  - pip:
      - onnxruntime-gpu==1.32.0
      - torch==2.14.1
      - torchvision==0.29.1

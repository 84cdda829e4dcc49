# ROS 2 Jazzy with MoveIt, Gazebo, RViz and the arm's and camera's SDKs: the steps of docs/install.md.
#   docker build -f docker/Dockerfile --target cpu -t fruitpose:cpu .
# It has been linted, but never built.
FROM ros:jazzy-ros-base-noble AS manifests
WORKDIR /sources
COPY src .
RUN mkdir /manifests && cp --parents ./*/package.xml /manifests


FROM ros:jazzy-ros-base-noble AS workspace
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /opt/fruitpose

# The manifests come first, so that an edit to the code doesn't install ROS's packages again.
COPY --from=manifests /manifests /manifests
# ROS's archive keeps only its newest versions, so they can't be pinned, and the base image's must be brought up to them.
# hadolint ignore=DL3008
RUN export DEBIAN_FRONTEND=noninteractive \
    && apt-get update && apt-get upgrade -y \
    && apt-get install -y --no-install-recommends \
        libegl-mesa0 libegl1 libgl1 libgl1-mesa-dri libusb-1.0-0 python3-venv ros-jazzy-rviz2 \
    && rosdep update --rosdistro jazzy \
    && rosdep install -y --from-paths /manifests --ignore-src --rosdistro jazzy \
        --skip-keys "python3-onnxruntime-pip python3-rosbags-pip python3-trimesh-pip" \
    && rm -rf /var/lib/apt/lists/*

ENV VIRTUAL_ENV=/opt/fruitpose/venv PIP_NO_CACHE_DIR=1 ORT_DISABLE_TELEMETRY=1
ENV PATH=$VIRTUAL_ENV/bin:$PATH
COPY . src/fruitpose
ARG EXTRAS=arm,cluster,render,viewer
# pyproject.toml has the versions.
# hadolint ignore=DL3013
RUN /usr/bin/python3 -m venv venv && touch venv/COLCON_IGNORE \
    && pip install "pip>=26.2" \
    && pip install --only-deps "./src/fruitpose[$EXTRAS]" \
    && pip install --no-deps pyorbbecsdk2==2.1.2

# For an older robot, give both: the libfranka version in docs/install.md, and the index on franky's install page.
ARG LIBFRANKA="" FRANKY_INDEX=""
RUN if [ -n "$LIBFRANKA$FRANKY_INDEX" ]; then \
        pip install --no-deps --index-url "${FRANKY_INDEX:?}" "franky-control==2.0.0+libfranka.${LIBFRANKA:?}"; \
    fi

# hadolint ignore=SC1091
RUN . /opt/ros/jazzy/setup.bash \
    && colcon build --base-paths src --cmake-args -DBUILD_TESTING=OFF -DPython3_EXECUTABLE=/usr/bin/python3 \
    && rm -rf build log \
    && install -d -o 1000 -g 1000 /data

ENTRYPOINT ["/opt/fruitpose/src/fruitpose/docker/entrypoint.sh"]
CMD ["bash"]


# PyTorch's wheels bring CUDA 13 and cuDNN, and NVIDIA's container toolkit brings the driver.
FROM workspace AS cuda
# hadolint ignore=DL3013
RUN pip install torch==2.14.1 torchvision==0.29.1 \
    && pip install --only-deps "./src/fruitpose[train]" \
    && pip uninstall --yes onnxruntime \
    && pip install onnxruntime-gpu==1.32.0
ENV LD_LIBRARY_PATH=$VIRTUAL_ENV/lib/python3.12/site-packages/nvidia/cu13/lib:$VIRTUAL_ENV/lib/python3.12/site-packages/nvidia/cudnn/lib
# Gazebo and the camera's depth engine need EGL as well.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics,display
USER 1000:1000
WORKDIR /data


FROM workspace AS cpu
USER 1000:1000
WORKDIR /data

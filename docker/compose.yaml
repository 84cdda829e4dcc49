# docker compose -f docker/compose.yaml run --rm SERVICE [COMMAND ...]
# No service moves a robot by itself. This file has been validated, but never run.
name: fruitpose

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  args:
    LIBFRANKA: ${LIBFRANKA:-}
    FRANKY_INDEX: ${FRANKY_INDEX:-}

x-data: &data
  type: bind
  source: ${FRUITPOSE_WORK:-..}
  target: /data

x-cpu: &cpu
  image: fruitpose:cpu
  build: {<<: *build, target: cpu}
  init: true
  # The same user as on the host, for files in /data and for Fast DDS's shared memory.
  user: ${FRUITPOSE_USER:-1000:1000}
  # For DDS discovery, the arm's link, and the browser view on the host's loopback.
  network_mode: host
  ipc: host
  volumes: [*data]
  environment: &environment
    HOME: /tmp
    ROS_DOMAIN_ID: ${ROS_DOMAIN_ID:-0}
    ROS_AUTOMATIC_DISCOVERY_RANGE: ${ROS_AUTOMATIC_DISCOVERY_RANGE:-SUBNET}

x-cuda: &cuda
  image: fruitpose:cuda
  build: {<<: *build, target: cuda}
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: all, capabilities: [gpu, compute, utility, graphics, display]}

# Apart from any real robot's graph.
x-alone: &alone
  environment:
    <<: *environment
    ROS_DOMAIN_ID: ${FRUITPOSE_SIM_DOMAIN:-59}
    ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST

x-hardware: &hardware
  # libfranka's 1 kHz loop. The host needs a PREEMPT_RT kernel.
  ulimits: {rtprio: 99, memlock: -1}
  cap_add: [SYS_NICE]
  # The whole USB bus (major 189), since the camera gets a new number whenever it restarts. The host needs the udev rules.
  device_cgroup_rules: ["c 189:* rw"]
  volumes: [*data, "/dev/bus/usb:/dev/bus/usb", "/run/udev:/run/udev:ro"]
  # An arm must have time to come to rest.
  stop_signal: SIGINT
  stop_grace_period: 30s

services:
  sim:
    <<: [*alone, *cpu]
    command: [fruitpose-demo]

  sim-cuda:
    <<: [*cuda, *alone, *cpu]
    profiles: [cuda]

  robot:
    <<: [*hardware, *cpu]
    profiles: [robot]
    # The Femto Bolt's depth is computed on the host's GPU. RENDER_GID is `stat -c %g /dev/dri/renderD128`.
    devices: ["/dev/dri:/dev/dri"]
    group_add: ["${RENDER_GID:-video}"]

  robot-cuda:
    <<: [*cuda, *hardware, *cpu]
    profiles: [robot-cuda]

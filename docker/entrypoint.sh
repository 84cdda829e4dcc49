#!/bin/bash
set -e
# shellcheck disable=SC1091
source /opt/fruitpose/install/setup.bash --
exec "$@"

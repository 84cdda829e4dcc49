"""A Ray head that renders nothing and two one-core workers, on loopback.

Prints the head's address. A line on stdin kills the machine whose id starts so, and stdin's end stops them all.
"""

import sys

from ray._private.node import Node
from ray.cluster_utils import Cluster

# Even with the dashboard and usage statistics off, this process asks cloud metadata addresses and posts a report.
assert hasattr(Node, "start_api_server")
Node.start_api_server = lambda *_, **__: None

shared = {"node_ip_address": "127.0.0.1", "include_log_monitor": False, "object_store_memory": 80 * 2**20}
# Ray takes half a minute to declare a machine dead unless told otherwise.
quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "enable_metrics_collection": False}
cluster = Cluster()
try:
    cluster.add_node(num_cpus=0, include_dashboard=False, no_monitor=True, _system_config=quick, **shared)
    workers = [cluster.add_node(num_cpus=1, **shared) for _ in range(2)]
    print(cluster.address, flush=True)
    for line in sys.stdin:
        cluster.remove_node(next(one for one in workers if one.node_id.startswith(line.strip())), allow_graceful=False)
finally:
    cluster.shutdown()

"""Waits for the job's nodes to join Ray, and runs one task on each. Usage: sum_ray.py ADDRESS NODES"""

import sys
import time

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy


def square(number: int) -> int:
    return number * number


# Ray's health check passes before this node has registered.
for attempts_left in reversed(range(60)):
    try:
        ray.init(sys.argv[1])
        break
    except ConnectionError:
        if attempts_left == 0:
            raise
        time.sleep(1)
nodes = int(sys.argv[2])
group = ray.util.placement_group([{"CPU": 1}] * nodes, strategy="STRICT_SPREAD")
tasks = [ray.remote(square).options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, i)).remote(i + 1)
         for i in range(nodes)]
print(f"result: {nodes} nodes, sum {sum(ray.get(tasks))}")

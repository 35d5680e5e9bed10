"""Adds up one number from each JAX process."""

import jax
from jax.experimental import multihost_utils

jax.distributed.initialize()
numbers = multihost_utils.process_allgather(jax.process_index() + 1)
if jax.process_index() == 0:
    print(f"result: {jax.process_count()} ranks, sum {numbers.sum()}")

"""An all-reduce loop in which rank 3 waits for input that never comes."""

import time

from mpi4py import MPI

for step in range(1000):
    time.sleep(3600 if step == 10 and MPI.COMM_WORLD.rank == 3 else 0.1)
    MPI.COMM_WORLD.allreduce(step)

"""Scatters a cube of 64^3 doubles to each rank."""

import numpy as np
from mpi4py import MPI

SHAPE = (64, 64, 64)


def main() -> None:
    world = MPI.COMM_WORLD
    cubes = [np.full(SHAPE, float(rank)) for rank in range(world.size)] if world.rank == 0 else []
    cube = world.scatter(cubes, root=0)
    assert cube.shape == SHAPE and (cube == world.rank).all()
    print(f"scatter-ok {world.rank} {world.size} {MPI.Get_processor_name()}\n", end="", flush=True)


if __name__ == "__main__":
    main()

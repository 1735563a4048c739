# What the MPI plug-in is built against, and the mpirun of ./dev exec.
channels: [conda-forge, nodefaults]
dependencies:
  - openmpi=5

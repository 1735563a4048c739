# On a Mac, these take the place of environment.yml's compiler. libc++ 20 is the first with jthread.
channels: [conda-forge, nodefaults]
dependencies:
  - clangxx=20
  - libcxx-devel=20
  - llvm-openmp

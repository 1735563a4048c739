# What compiles for a Mac on Linux. zig holds clang and libc++ 20, and the headers of Apple's C library.
channels: [conda-forge, nodefaults]
dependencies:
  - llvm-openmp=23.1
  - zig_impl_linux-64=0.15.2

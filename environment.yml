# The toolchain and libraries that ./dev and ./trainctl install.
channels: [conda-forge, nodefaults]
dependencies:
  - bazel=7.7.1
  - gxx_linux-64=14
  - pkg-config=0.29
  - gflags=2.3
  - glog=0.7
  - gmock=1.17
  - gtest=1.17
  - libabseil=20260107
  - libcurl=8
  - libdeflate=1.25
  - libgrpc=1.78
  - libhwy=1.4
  - libjpeg-turbo=3
  - libpng=1.6
  - libprotobuf=6.33
  - libutf8proc=2.11
  - nlohmann_json=3.12
  - onednn=3.13=omp*
  - openssl=3
  - pcre2=10
  - spdlog=1.17
  - yaml-cpp=0.8
  - zlib=1.3

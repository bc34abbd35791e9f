# The compiler and libraries for a host without root or apt. See docs/install.md.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc 14.*  # The newest that CUDA 12 accepts.
  - gxx 14.*
  - binutils
  - cmake
  - ninja
  - ccache
  - openmpi 5.*
  - hdf5 * nompi*
  - onednn 3.* omp*
  - libopencv 4.* headless*
  - onnx 1.21.*  # It holds the C++ library too.
  - libprotobuf
  - libboost-devel
  - fmt
  - yaml-cpp
  - nlohmann_json
  - pugixml
  - libjpeg-turbo
  - libpng
  - libwebp-base
  - libtiff
  - ffmpeg
  - libarchive
  - libiconv
  - icu
  - zlib
  - xxhash
  - curl
  - openssl
  - pip  # For scripts/fetch.sh.
  - gtest
  - gmock

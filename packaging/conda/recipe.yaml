# The program and its Python package, for CPUs. docs/install.md says how to build it.
package:
  name: lockstep
  version: 0.1.0

source:
  - path: ../..
  # For Clipper 6.4.2, which conda-forge has no library of.
  - url: https://files.pythonhosted.org/packages/f6/21/3c06205bb407e1f79b73b7b4dfb3950bd9537c4f625a68ab5cc41177f5bc/pyclipper-1.4.0.tar.gz
    sha256: 9882bd889f27da78add4dd6f881d25697efc740bf840274e749988d25496c8e1
    target_directory: pyclipper

build:
  script: |
    export CMAKE_GENERATOR=Ninja
    export CMAKE_ARGS="$CMAKE_ARGS -DLOCKSTEP_CUDA=OFF -DLOCKSTEP_CLIPPER_SOURCE=$SRC_DIR/pyclipper/src"
    "$PYTHON" -m pip install --no-deps --no-build-isolation --verbose .

requirements:
  build:
    - gcc_linux-64 14.*
    - gxx_linux-64 14.*
    - cmake
    - ninja
  # The libraries of environment.yml.
  host:
    - python
    - pip
    - scikit-build-core
    - nanobind
    - openmpi 5.*
    - hdf5 * nompi*
    - onednn 3.* omp*
    - libopencv 4.* headless*
    - onnx 1.21.*
    - libprotobuf
    - libabseil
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
    - pango
    - glib
    - harfbuzz
    - freetype
    - fontconfig
    - libarchive
    - libiconv
    - icu
    - zlib
    - xxhash
    - libcurl
    - openssl
  run:
    - python
    - numpy
    - pandas
    - ${{ pin_compatible('onnx', upper_bound='x.x') }}  # For its C++ library.

tests:
  - python:
      imports: [lockstep]
  - script:
      - lockstep --version | grep -wF "$PKG_VERSION"
      - mpirun --allow-run-as-root --oversubscribe -np 2 lockstep bench quickstart --steps 1

about:
  summary: Trains vision models to the same bits on any number of ranks

# The library, the command and the Python package, as one conda package. See docs/guides/installing.md.
package:
  name: harmonium
  version: 0.1.0

source:
  path: ..

build:
  script:
    - >-
      cmake -S . -B build-conda -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=$PREFIX -DHARMONIUM_BUILD_TESTS=OFF
      -DHARMONIUM_MPI=OFF -DHARMONIUM_PYTHON=ON -DPython_EXECUTABLE=$PYTHON -DHARMONIUM_PYTHON_FOLDER=$SP_DIR
    - cmake --build build-conda --parallel $CPU_COUNT --target harmonium-main harmonium-python
    - cmake --install build-conda

requirements:
  build:
    - gxx_linux-64 15.*
    - cmake
    - ninja
  host:
    - python 3.12.*
    - pytorch 2.13.* cpu_generic*
    - libtorch 2.13.* cpu_generic*
    - pybind11 3.*
    - fmt 12.1.*
    - libhwy 1.4.*
    - cli11
    - toml11
    - nlohmann_json
    - indicators
    - icu
    - libmatio
    - libpng
    - zlib
    - libarchive
    - libcurl
    - openssl
  run:
    - python 3.12.*
    - pytorch 2.13.*
    - numpy
    - pyarrow-core

tests:
  - script:
      - harmonium train --model rbm --data bars --epochs 1 --out run
      - python -c "import harmonium; harmonium.load('run')"

about:
  summary: Energy-based models, derived from their energy alone
  license: MIT
  license_file: LICENSE

name: harmonium
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.13.0=cpu_generic*
  - libblas=3.11.*=*openblas
  - libopenblas=0.3.34=openmp*
  - fmt=12.1
  - catch2=3.16
  - cli11=2.7
  - libhwy=1.4
  - nlohmann_json=3.12
  - libmatio=1.5
  - libpng=1.6
  - zlib=1.3
  - libarchive=3.8
  - libcurl=8
  - openssl=3
  - indicators=2.3
  - openmpi=5
  - cxx-compiler=2.0
  - gxx=15
  - cmake=4
  - ninja=1.13
  - ccache=4
  - clang-tools=22
  - clang-22=22 # the built-in headers that clang-tidy parses with
  - compiler-rt=22 # libFuzzer and the sanitisers

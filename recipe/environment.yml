# What `pip install` needs to build Harmonium. See docs/guides/installing.md.
name: harmonium
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pytorch-cpu>=2.8
  - pybind11
  - numpy
  - pip
  - setuptools>=77
  - cxx-compiler
  - cmake
  - make
  - fmt
  - libhwy
  - cli11
  - toml11>=4.4
  - nlohmann_json
  - indicators
  - icu
  - libmatio
  - libpng
  - zlib
  - libarchive
  - libcurl
  - openssl

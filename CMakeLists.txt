cmake_minimum_required(VERSION 3.25)
project(harmonium VERSION 0.1.0 LANGUAGES CXX)

option(HARMONIUM_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(HARMONIUM_BUILD_PROGRAMS "Build the command line, the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(HARMONIUM_INSTALL "Generate the rules to install and package" ${PROJECT_IS_TOP_LEVEL})
option(HARMONIUM_MPI "Use MPI if it is found" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# Each layer sees only the headers of those before it. They link into one shared library, so that
# families and objectives that register themselves are never dropped.
add_subdirectory(lib)
add_subdirectory(models)
add_subdirectory(objectives)
add_subdirectory(experiments/cli)

add_library(harmonium SHARED)
target_link_options(harmonium PRIVATE LINKER:--no-undefined)
add_library(harmonium::harmonium ALIAS harmonium)
target_link_libraries(harmonium
  PUBLIC torch
  PRIVATE harmonium_lib harmonium_kernels harmonium_models harmonium_objectives harmonium_cli)
target_compile_features(harmonium PUBLIC cxx_std_20)
set(public_headers lib/include models/include experiments/cli/include)
list(TRANSFORM public_headers PREPEND ${PROJECT_SOURCE_DIR}/)
target_include_directories(harmonium INTERFACE "$<BUILD_INTERFACE:${public_headers}>" $<INSTALL_INTERFACE:include>)

if(HARMONIUM_BUILD_PROGRAMS OR HARMONIUM_BUILD_TESTS)
  add_subdirectory(experiments)
endif()
if(HARMONIUM_INSTALL)
  include(cmake/package.cmake)
endif()
if(HARMONIUM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

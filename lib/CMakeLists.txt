# The kernels know nothing of LibTorch, and are compiled once for each SIMD target. They are optimised in every
# type of build, since otherwise they would be far slower than LibTorch's.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
add_library(harmonium_kernels OBJECT ${kernel_sources})
target_compile_features(harmonium_kernels PRIVATE cxx_std_20)
target_compile_options(harmonium_kernels PRIVATE -Wall -Wextra -Wshadow -O3)
target_include_directories(harmonium_kernels PRIVATE .)
target_link_libraries(harmonium_kernels PRIVATE hwy::hwy)

# The folders that layers.txt gives to `part`.
function(harmonium_layers target part)
  file(STRINGS layers.txt patterns REGEX "^${part} ")
  list(TRANSFORM patterns REPLACE "^[a-z]+ +([a-z]+).*" "\\1/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/(kernels/[a-z_]+|mpi/plugin)\\.cpp$")
  add_library(${target} OBJECT ${sources})
  harmonium_target(${target})
  harmonium_batch_sources(${target})
  target_include_directories(${target} PRIVATE .)
endfunction()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS layers.txt)

harmonium_layers(harmonium_lib_core core)
target_link_libraries(harmonium_lib_core PRIVATE ${CMAKE_DL_LIBS})
if(TARGET torch_cuda)
  set_source_files_properties(backend/cuda/driver.cpp PROPERTIES COMPILE_DEFINITIONS HARMONIUM_CUDA)
endif()
if(HARMONIUM_CORE_ONLY)
  return()
endif()

harmonium_layers(harmonium_lib full)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS formulas/helpers.py)
file(READ formulas/helpers.py helpers)
file(CONFIGURE OUTPUT python_helpers.cpp @ONLY CONTENT
  "namespace harmonium::detail { extern const char* const python_helpers = R\"python(@helpers@)python\"; }\n")
target_sources(harmonium_lib PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/python_helpers.cpp)
target_include_directories(harmonium_lib SYSTEM PRIVATE ${MATIO_INCLUDE_DIR})
target_link_libraries(harmonium_lib PRIVATE nlohmann_json::nlohmann_json PNG::PNG ZLIB::ZLIB indicators::indicators
  LibArchive::LibArchive CURL::libcurl OpenSSL::Crypto ICU::uc toml11::toml11 CLI11::CLI11 ${MATIO_LIBRARY}
  ${CMAKE_DL_LIBS})

if(HARMONIUM_MPI AND MPI_CXX_FOUND)
  add_library(harmonium_mpi MODULE mpi/plugin.cpp)
  harmonium_target(harmonium_mpi)
  target_include_directories(harmonium_mpi PRIVATE .)
  target_include_directories(harmonium_mpi SYSTEM PRIVATE ${MPI_CXX_INCLUDE_DIRS})
  target_compile_definitions(harmonium_mpi PRIVATE ${MPI_CXX_COMPILE_DEFINITIONS})
  target_link_libraries(harmonium_mpi PRIVATE harmonium::core $<LINK_ONLY:MPI::MPI_CXX>)
  set_target_properties(harmonium_mpi PROPERTIES DEFINE_SYMBOL "")
endif()

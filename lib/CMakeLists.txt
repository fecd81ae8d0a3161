# The kernels know nothing of LibTorch, and are compiled once for each SIMD target. They are optimised in every
# type of build, since otherwise they would be far slower than LibTorch's.
file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
add_library(harmonium_kernels OBJECT ${kernel_sources})
target_compile_features(harmonium_kernels PRIVATE cxx_std_20)
target_compile_options(harmonium_kernels PRIVATE -Wall -Wextra -Wshadow -O3)
target_include_directories(harmonium_kernels PRIVATE .)
target_link_libraries(harmonium_kernels PRIVATE hwy::hwy)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${kernel_sources})
add_library(harmonium_lib OBJECT ${sources})
harmonium_target(harmonium_lib)
harmonium_batch_sources(harmonium_lib)
target_include_directories(harmonium_lib PRIVATE .)
target_include_directories(harmonium_lib SYSTEM PRIVATE ${MATIO_INCLUDE_DIR})
target_link_libraries(harmonium_lib PRIVATE nlohmann_json::nlohmann_json PNG::PNG ZLIB::ZLIB
  indicators::indicators LibArchive::LibArchive CURL::libcurl OpenSSL::Crypto Iconv::Iconv ${MATIO_LIBRARY})
if(HARMONIUM_MPI AND MPI_CXX_FOUND)
  set_source_files_properties(ranks/transport.cpp PROPERTIES
    COMPILE_DEFINITIONS "HARMONIUM_WITH_MPI;${MPI_CXX_COMPILE_DEFINITIONS}" INCLUDE_DIRECTORIES "${MPI_CXX_INCLUDE_DIRS}")
  target_link_libraries(harmonium_lib INTERFACE $<LINK_ONLY:MPI::MPI_CXX>)
endif()

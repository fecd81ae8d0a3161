# Every target that includes LibTorch shares one precompiled header, so all need the same flags.
function(harmonium_flags target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -fPIC -fvisibility-inlines-hidden)
  # The time goes to LibTorch's kernels and ours; optimising the glue harder only slows the build.
  target_compile_options(${target} PRIVATE $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O1>)
  # The layout of LibTorch's RecordFunction depends on NDEBUG, and LibTorch is built with it.
  target_compile_definitions(${target} PRIVATE $<$<NOT:$<CONFIG:Release,RelWithDebInfo,MinSizeRel>>:NDEBUG>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_link_libraries(${target} PRIVATE harmonium_api fmt::fmt OpenMP::OpenMP_CXX)
endfunction()

function(harmonium_target target)
  harmonium_flags(${target})
  target_precompile_headers(${target} REUSE_FROM harmonium_pch)
endfunction()

function(harmonium_program name)
  add_executable(${name} ${ARGN})
  harmonium_target(${name})
  target_link_libraries(${name} PRIVATE harmonium::harmonium)
endfunction()

add_library(harmonium_api INTERFACE)
target_include_directories(harmonium_api INTERFACE ${PROJECT_SOURCE_DIR}/lib/include)
target_compile_features(harmonium_api INTERFACE cxx_std_20)
target_link_libraries(harmonium_api INTERFACE torch)

file(CONFIGURE OUTPUT pch.cpp CONTENT "")
add_library(harmonium_pch OBJECT ${PROJECT_BINARY_DIR}/pch.cpp)
harmonium_flags(harmonium_pch)
target_precompile_headers(harmonium_pch PRIVATE ${PROJECT_SOURCE_DIR}/cmake/pch.hpp)

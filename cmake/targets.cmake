# Every target that includes LibTorch shares one precompiled header, so all need the same flags.
function(harmonium_flags target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -fPIC -fvisibility-inlines-hidden)
  # The time goes to LibTorch's kernels and ours; optimising the glue harder only slows the build.
  target_compile_options(${target} PRIVATE $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O1>)
  # The layout of LibTorch's RecordFunction depends on NDEBUG, and LibTorch is built with it.
  target_compile_definitions(${target} PRIVATE $<$<NOT:$<CONFIG:Release,RelWithDebInfo,MinSizeRel>>:NDEBUG>)
  # The precompiled header is named without its path, so that ccache finds it from any checkout.
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cmake)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  target_link_libraries(${target} PRIVATE harmonium_api ${harmonium_fmt} OpenMP::OpenMP_CXX)
endfunction()

function(harmonium_target target)
  harmonium_flags(${target})
  target_precompile_headers(${target} REUSE_FROM harmonium_pch)
endfunction()

# Most of a source's compile time goes to instantiating LibTorch's templates, even with the precompiled header. So the
# sources under each top folder of a target are compiled in batches, and their private names must differ.
function(harmonium_batch_sources target)
  if(DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP UNITY_BUILD_RELOCATABLE ON)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE relative)
    string(REGEX MATCH "^[a-z_]+/" folder "${relative}")
    string(REPLACE / _ folder "${folder}")
    list(LENGTH earlier_in_${folder} position)
    list(APPEND earlier_in_${folder} ${source})
    math(EXPR batch "${position} / 16")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}${batch})
  endforeach()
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
target_precompile_headers(harmonium_pch PRIVATE <pch.hpp>)

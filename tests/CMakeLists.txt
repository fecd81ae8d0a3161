find_package(Catch2 3 REQUIRED)
include(Catch)

include(${PROJECT_SOURCE_DIR}/cmake/extract_code.cmake)
set(tutorial ${CMAKE_CURRENT_BINARY_DIR}/tutorial)
extract_code(${PROJECT_SOURCE_DIR}/docs/tutorial.md ${tutorial})
harmonium_program(rectified ${tutorial}/main.cpp)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
harmonium_program(harmonium-tests ${sources} fuzz/targets.cpp ${tutorial}/rectified_test.cpp)
target_compile_options(harmonium-tests PRIVATE -Og)
target_include_directories(harmonium-tests PRIVATE . ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(harmonium-tests PRIVATE Catch2::Catch2WithMain nlohmann_json::nlohmann_json hwy::hwy ZLIB::ZLIB)
set_source_files_properties(support/files.cpp PROPERTIES COMPILE_DEFINITIONS
  "SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\";PROGRAM_FOLDER=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\"")
add_dependencies(harmonium-tests harmonium-main harmonium-demo student-t rectified)

# The tests run side by side, one on each core.
catch_discover_tests(harmonium-tests PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1 TIMEOUT 600)

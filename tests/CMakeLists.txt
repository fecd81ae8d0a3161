find_package(Catch2 3 REQUIRED)
include(Catch)

include(${PROJECT_SOURCE_DIR}/cmake/extract_code.cmake)
set(tutorial ${CMAKE_CURRENT_BINARY_DIR}/tutorial)
extract_code(${PROJECT_SOURCE_DIR}/docs/tutorial.md ${tutorial}/sources)
harmonium_program(sources ${tutorial}/sources/main.cpp)
extract_code(${PROJECT_SOURCE_DIR}/docs/guides/new-objective.md ${tutorial})
harmonium_program(rectified ${tutorial}/main.cpp)
extract_code(${PROJECT_SOURCE_DIR}/docs/guides/library.md ${tutorial})
harmonium_program(library-example ${tutorial}/study.cpp)

extract_code(${PROJECT_SOURCE_DIR}/docs/guides/autoencoders.md ${tutorial})
harmonium_program(counting ${tutorial}/counting.cpp)

foreach(page guides/coupling guides/first-run guides/tables explanations/safeguards reference/models
    reference/objectives)
  extract_code(${PROJECT_SOURCE_DIR}/docs/${page}.md ${tutorial})
endforeach()
harmonium_program(angle-rbm ${tutorial}/angle_rbm.cpp ${tutorial}/denoising.cpp)

function(harmonium_test_code target)
  target_compile_options(${target} PRIVATE -Og)
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(${target} PRIVATE harmonium::harmonium Catch2::Catch2WithMain nlohmann_json::nlohmann_json)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS support/*.cpp)
add_library(harmonium_test_support OBJECT ${sources})
harmonium_target(harmonium_test_support)
harmonium_test_code(harmonium_test_support)
harmonium_batch_sources(harmonium_test_support)
if(HARMONIUM_MPI AND MPI_CXX_FOUND)
  set(launcher ${MPIEXEC_EXECUTABLE})
endif()
set_source_files_properties(support/files.cpp PROPERTIES COMPILE_DEFINITIONS
  "SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\";PROGRAM_FOLDER=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}\";MPI_LAUNCHER=\"${launcher}\"")

function(harmonium_test_program name)
  harmonium_program(${name} ${ARGN})
  harmonium_test_code(${name})
  target_link_libraries(${name} PRIVATE harmonium_test_support)
  add_dependencies(${name} harmonium-main)
  # The tests run side by side, one on each core.
  catch_discover_tests(${name} PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1 TIMEOUT 600)
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp)
harmonium_test_program(harmonium-tests ${sources})
harmonium_batch_sources(harmonium-tests)
target_sources(harmonium-tests PRIVATE fuzz/targets.cpp ${tutorial}/rectified_test.cpp)
target_include_directories(harmonium-tests PRIVATE ${tutorial})
target_link_libraries(harmonium-tests PRIVATE hwy::hwy ZLIB::ZLIB)
add_dependencies(harmonium-tests harmonium-demo student-t angle-rbm sources rectified library-example counting
  harmonium-marlin harmonium-swersky harmonium-open-questions)

# A program of their own, since LibTorch must learn of the simulated device before its first backward pass.
file(GLOB sources CONFIGURE_DEPENDS device/*.cpp)
harmonium_test_program(harmonium-device-tests ${sources})
harmonium_batch_sources(harmonium-device-tests)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
  OUTPUT_VARIABLE sanitiser OUTPUT_STRIP_TRAILING_WHITESPACE)
target_compile_definitions(harmonium-device-tests PRIVATE "HOST_COMPILER=\"${CMAKE_CXX_COMPILER}\"" "SANITISER=\"${sanitiser}\"")

add_test(NAME "an upward include is noticed" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/layers)

if(HARMONIUM_INSTALL)
  add_test(NAME "a new energy is checked and trained from the unpacked archive"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/from_archive ${PROJECT_BINARY_DIR} ${CMAKE_CPACK_COMMAND})
  add_test(NAME "a program that links the core alone trains a model"
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/core_alone ${PROJECT_BINARY_DIR})
endif()

if(TARGET harmonium-python)
  file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
  foreach(file IN LISTS python_tests)
    cmake_path(GET file STEM name)
    add_test(NAME "python: ${name}" COMMAND ${Python_EXECUTABLE} -B -m pytest -q -p no:cacheprovider ${file})
    set_tests_properties("python: ${name}" PROPERTIES TIMEOUT 600 ENVIRONMENT
      "OMP_NUM_THREADS=1;PYTHONPATH=${PROJECT_BINARY_DIR}/python;HARMONIUM_COMMAND=$<TARGET_FILE:harmonium-main>")
  endforeach()
endif()

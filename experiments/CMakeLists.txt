harmonium_program(harmonium-main main.cpp)
set_target_properties(harmonium-main PROPERTIES OUTPUT_NAME harmonium)

harmonium_program(harmonium-demo examples/demo/main.cpp)
target_compile_definitions(harmonium-demo PRIVATE "DEMO_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/examples/demo\"")
harmonium_program(student-t examples/student_t.cpp)

add_subdirectory(benchmark)
add_subdirectory(papers)

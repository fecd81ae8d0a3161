harmonium_program(harmonium-main main.cpp)
set_target_properties(harmonium-main PROPERTIES OUTPUT_NAME harmonium)

harmonium_program(harmonium-demo examples/demo.cpp)
harmonium_program(student-t examples/student_t.cpp)

add_subdirectory(benchmark)
add_subdirectory(papers)

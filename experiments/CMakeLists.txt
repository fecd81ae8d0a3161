harmonium_program(harmonium-main main.cpp)
set_target_properties(harmonium-main PROPERTIES OUTPUT_NAME harmonium)

harmonium_program(harmonium-demo examples/demo.cpp)
harmonium_program(student-t examples/student_t.cpp)

file(GLOB benchmark_sources CONFIGURE_DEPENDS benchmark/*.cpp)
harmonium_program(harmonium-bench ${benchmark_sources})
target_include_directories(harmonium-bench PRIVATE ${PROJECT_SOURCE_DIR}/lib)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(harmonium_objectives OBJECT ${sources})
harmonium_target(harmonium_objectives)
target_include_directories(harmonium_objectives PRIVATE ${PROJECT_SOURCE_DIR}/lib)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(harmonium_objectives OBJECT ${sources})
harmonium_target(harmonium_objectives)

# They see the public headers alone, as a user's objectives do.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(harmonium_objectives OBJECT ${sources})
harmonium_target(harmonium_objectives)
harmonium_batch_sources(harmonium_objectives)

add_library(harmonium_cli_api INTERFACE)
target_include_directories(harmonium_cli_api INTERFACE include)
target_link_libraries(harmonium_cli_api INTERFACE harmonium_models_api)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(harmonium_cli OBJECT ${sources})
harmonium_target(harmonium_cli)
harmonium_batch_sources(harmonium_cli)
target_include_directories(harmonium_cli PRIVATE . ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(harmonium_cli PRIVATE harmonium_cli_api CLI11::CLI11
  nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_DEFINITIONS HARMONIUM_VERSION="${PROJECT_VERSION}")

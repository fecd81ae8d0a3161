# These see the public headers alone, as a user's programs do.
add_library(harmonium_study OBJECT study.cpp)
harmonium_target(harmonium_study)
target_link_libraries(harmonium_study PUBLIC nlohmann_json::nlohmann_json PRIVATE harmonium::harmonium CLI11::CLI11)

foreach(paper marlin swersky open_questions)
  string(REPLACE _ - program harmonium-${paper})
  harmonium_program(${program} ${paper}.cpp)
  target_link_libraries(${program} PRIVATE harmonium_study)
endforeach()
target_sources(harmonium-marlin PRIVATE rbm_measures.cpp)
target_sources(harmonium-swersky PRIVATE picture_classifier.cpp)
harmonium_batch_sources(harmonium-marlin)

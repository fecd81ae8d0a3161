# The package is assembled in python/harmonium of the build folder.
set(package ${PROJECT_BINARY_DIR}/python/harmonium)
find_library(TORCH_PYTHON_LIBRARY torch_python HINTS ${torch_package}/lib NO_DEFAULT_PATH REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
Python_add_library(harmonium-python MODULE WITH_SOABI ${sources})
harmonium_flags(harmonium-python)
harmonium_batch_sources(harmonium-python)
set_target_properties(harmonium-python PROPERTIES OUTPUT_NAME _native CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(harmonium-python PRIVATE ..)
# PyTorch's wheels carry pybind11 there, and conda's build has it in the environment.
target_include_directories(harmonium-python SYSTEM PRIVATE ${torch_package}/include)
target_link_libraries(harmonium-python PRIVATE harmonium::harmonium ${TORCH_PYTHON_LIBRARY})

file(GLOB modules CONFIGURE_DEPENDS harmonium/*.py harmonium/*.pyi harmonium/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT ${package}/built.json CONTENT
  "{\"harmonium\": \"${PROJECT_VERSION}\", \"torch\": \"${Torch_VERSION_MAJOR}.${Torch_VERSION_MINOR}\"}\n")

if(HARMONIUM_PYTHON_FOLDER)
  set(destination ${HARMONIUM_PYTHON_FOLDER}/harmonium)
  install(TARGETS harmonium-python LIBRARY DESTINATION ${destination})
  install(FILES ${modules} ${package}/built.json DESTINATION ${destination})
  set(search_path $ORIGIN ${CMAKE_INSTALL_PREFIX}/lib)
  # Where the C++ package is not installed, as in a wheel, the libraries stand beside the binding.
  if(NOT HARMONIUM_INSTALL)
    install(TARGETS harmonium harmonium_core LIBRARY DESTINATION ${destination})
    set(search_path $ORIGIN)
    set_target_properties(harmonium harmonium_core PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  set_target_properties(harmonium-python PROPERTIES INSTALL_RPATH "${search_path}" INSTALL_RPATH_USE_LINK_PATH ON)
endif()

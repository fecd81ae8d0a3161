# `cmake --install`, the archive that `cpack` makes, and `find_package(harmonium)` for those and for the build tree.
include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/harmonium)
set(exported harmonium_core)
if(TARGET harmonium)
  list(APPEND exported harmonium)
endif()
set(installed ${exported})
if(TARGET harmonium_mpi)
  list(APPEND installed harmonium_mpi)
  install(TARGETS harmonium_mpi LIBRARY DESTINATION lib)
endif()
if(TARGET harmonium-main)
  list(APPEND installed harmonium-main)
  install(TARGETS harmonium-main RUNTIME DESTINATION bin)
endif()
# Libraries are sought beside the package, wherever it is moved, and then where they were when it was built.
set_target_properties(${installed} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS ${exported} EXPORT harmonium LIBRARY DESTINATION lib)
list(TRANSFORM public_headers APPEND / OUTPUT_VARIABLE header_folders)
install(DIRECTORY ${header_folders} DESTINATION include)
install(FILES README.md LICENSE DESTINATION share/doc/harmonium)
install(DIRECTORY docs DESTINATION share/doc/harmonium)
install(DIRECTORY experiments/recipes DESTINATION share/harmonium)

install(EXPORT harmonium NAMESPACE harmonium:: FILE harmonium-targets.cmake DESTINATION ${package_folder})
export(EXPORT harmonium NAMESPACE harmonium:: FILE ${package_folder}/harmonium-targets.cmake)
configure_file(cmake/harmonium-config.cmake.in ${package_folder}/harmonium-config.cmake @ONLY)
write_basic_package_version_file(${package_folder}/harmonium-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/${package_folder}/harmonium-config.cmake
  ${PROJECT_BINARY_DIR}/${package_folder}/harmonium-config-version.cmake
  DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME
    harmonium-${PROJECT_VERSION}-torch${Torch_VERSION_MAJOR}.${Torch_VERSION_MINOR}-${CMAKE_SYSTEM_PROCESSOR})
  include(CPack)
endif()

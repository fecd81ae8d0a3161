# Finds the PyTorch that the interpreter has installed, so that the library is built against its LibTorch.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

# -E sees past the empty environment in which pip builds.
execute_process(
  COMMAND ${Python_EXECUTABLE} -E -c
    "import importlib.util, os, sys; print(os.path.dirname(importlib.util.find_spec('torch').origin), sys.prefix, sys.base_prefix, sep=';', end='')"
  OUTPUT_VARIABLE places RESULT_VARIABLE status ERROR_QUIET)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no PyTorch to build against; install PyTorch first")
endif()
list(GET places 0 torch_package)
list(PREPEND CMAKE_PREFIX_PATH ${places})

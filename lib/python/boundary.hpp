#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>
#include <torch/csrc/utils/pybind.h>

#include "harmonium/data.hpp"

// Where control passes between the interpreter and the library: the lock, exceptions, warnings and Ctrl-C.
namespace harmonium::python {

namespace py = pybind11;

/// Lives for one call into the library, during which other threads may run Python.
class Call {
 public:
  Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

 private:
  py::gil_scoped_release unlocked_;
  // Differences of energies, and our kernels, need the model's own type.
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
};
using Unlocked = py::call_guard<Call>;

/// The library catches some exceptions, to explain them or to try another way. So this keeps the Python
/// exception, to be raised again if it is what ends the call, and throws one that the library knows.
[[noreturn]] void pass_through_library(py::error_already_set& error);
void require_not_interrupted();

/// Runs Python code from inside the library.
template <typename Work>
auto in_python(const Work& work) {
  const py::gil_scoped_acquire locked;
  require_not_interrupted();
  try {
    return work();
  } catch (py::error_already_set& error) {
    pass_through_library(error);
  }
}

/// A reference that may be copied and dropped without the lock.
using Held = std::shared_ptr<py::object>;
Held hold(py::object object);

/// None is an undefined tensor.
using MaybeTensor = std::optional<Tensor>;

inline Dataset weighted(const Tensor& values, const MaybeTensor& weights) {
  Dataset data(values);
  data.weights = weights.value_or(Tensor());
  return data;
}

void bind_boundary(py::module_& module);
void bind_models(py::module_& module);
void bind_derived(py::module_& module);
void bind_runs(py::module_& module);
void bind_statistics(py::module_& module);

}  // namespace harmonium::python

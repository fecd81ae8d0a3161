#include "python/boundary.hpp"

#include <chrono>

#include "util/fail.hpp"
#include "util/host.hpp"

namespace harmonium::python {
namespace {

struct CallState {
  int depth = 0;
  std::optional<py::error_already_set> raised;
  std::string message;       // That stands for `raised` inside the library.
  bool interrupted = false;  // By `raised`, which nothing may then swallow.
  std::chrono::steady_clock::time_point polled;
};

/// Never destroyed, since a thread may end after the interpreter.
CallState& state() {
  thread_local auto* const own = new CallState;
  return *own;
}

py::handle error_type;

void poll_signals() {
  constexpr std::chrono::milliseconds interval(50);
  auto& call = state();
  const auto now = std::chrono::steady_clock::now();
  if (call.depth == 0 || (!call.interrupted && now - call.polled < interval)) return;
  call.polled = now;
  in_python([] {
    if (PyErr_CheckSignals() == 0) return;
    state().interrupted = true;
    throw py::error_already_set();
  });
}

/// A message of the library, with Python's names for those of C++ and of the command line.
py::object in_python_words(const std::string& message) {
  return py::module_::import("harmonium._wording").attr("translated")(py::bytes(message));
}

void warn_in_python(const std::string& message) {
  in_python([&] { py::module_::import("harmonium._wording").attr("warn")(py::bytes(message)); });
}

/// Raises the Python exception that `error` stands for, if there is one.
bool raise_kept(const std::exception& error) {
  auto& call = state();
  const auto text = detail::message_of(error);
  if (!call.raised || (!call.interrupted && text.find(call.message) == std::string::npos)) return false;
  if (!call.interrupted && text != call.message && py::hasattr(call.raised->value(), "add_note"))
    call.raised->value().attr("add_note")(in_python_words(text));
  PyErr_Restore(call.raised->type().inc_ref().ptr(), call.raised->value().inc_ref().ptr(),
                call.raised->trace().inc_ref().ptr());
  if (call.depth == 0) call = {};
  return true;
}

void translate(
    std::exception_ptr thrown) {  // NOLINT(performance-unnecessary-value-param): pybind11's signature
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    if (raise_kept(error)) return;
    const bool ours = dynamic_cast<const Error*>(&error) != nullptr;
    if (!ours && dynamic_cast<const c10::Error*>(&error) == nullptr) throw;
    py::set_error(ours ? error_type : PyExc_RuntimeError, in_python_words(detail::message_of(error)));
  }
}

}  // namespace

Call::Call() {
  if (state().depth++ == 0)
    state() = {.depth = 1, .raised = {}, .message = {}, .polled = std::chrono::steady_clock::now()};
}

Call::~Call() {
  // An interruption that came too late to stop the work is left for the interpreter.
  if (--state().depth == 0 && state().interrupted && std::uncaught_exceptions() == 0) PyErr_SetInterrupt();
}

void require_not_interrupted() {
  if (state().depth > 0 && state().interrupted) throw std::runtime_error("interrupted");
}

void pass_through_library(py::error_already_set& error) {
  auto& call = state();
  if (call.depth == 0) throw std::move(error);  // In a backward pass that Python started.
  call.raised = error;
  call.interrupted = call.interrupted || !error.matches(PyExc_Exception);
  require_not_interrupted();
  const auto text = py::str(error.value()).cast<std::string>();
  if (error.matches(error_type)) throw Error(call.message = text);
  call.message = fmt::format("{}: {}", error.type().attr("__name__").cast<std::string>(), text);
  throw c10::Error(call.message);
}

Held hold(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            if (Py_IsInitialized() == 0) return;
            const py::gil_scoped_acquire locked;
            delete held;
          }};
}

void bind_boundary(py::module_& module) {
  error_type = PyErr_NewExceptionWithDoc(
      "harmonium.Error", "Bad input or a refused model. The message names the cause and the remedy.",
      PyExc_RuntimeError, nullptr);
  module.attr("Error") = error_type;
  py::register_local_exception_translator(translate);
  detail::host() = {warn_in_python, poll_signals};
}

}  // namespace harmonium::python

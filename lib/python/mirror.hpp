#pragma once

#include "harmonium/objective.hpp"
#include "python/boundary.hpp"

// A Python module as the library sees it: the same tensors under the same names, and methods that call back.
namespace harmonium::python {

/// Each block has a name, and context comes last.
using Blocks = std::vector<std::pair<std::string, Units>>;

/// They refer to the Python module weakly, since it owns them.
std::shared_ptr<Model> mirror_model(const py::object& module, const Blocks& visible, const Blocks& context,
                                    const Blocks& hidden);
std::shared_ptr<Objective> mirror_objective(const py::object& module);

/// The mirror of a Python module, which then stays alive with it.
template <typename Native>
std::shared_ptr<Native> owning_mirror(const py::object& module) {
  const auto native = module.attr("_mirror")().cast<std::shared_ptr<Native>>();
  return {std::make_shared<std::pair<Held, std::shared_ptr<Native>>>(hold(module), native), native.get()};
}

}  // namespace harmonium::python

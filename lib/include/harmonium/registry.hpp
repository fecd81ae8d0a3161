#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "harmonium/model.hpp"
#include "harmonium/objective.hpp"

// Models and objectives by name. The register functions return true, so that they can initialise a variable
// at namespace scope. A user's name wins over a built-in one, which stays reachable as "harmonium/NAME".
namespace harmonium {

/// Builds a model from its options.
using ModelFactory = std::function<std::shared_ptr<Model>(const Options&)>;
/// Builds an objective from its options.
using ObjectiveFactory = std::function<std::shared_ptr<Objective>(const Options&)>;

/// Makes a model available to `--model`, `make_model` and `load_model`.
bool register_model(const std::string& name, ModelFactory factory);
/// Makes an objective available to `--objective` and `make_objective`.
bool register_objective(const std::string& name, ObjectiveFactory factory);

/// The same for a class whose constructor takes `Options`.
template <typename M>
bool register_model(const std::string& name) {
  return register_model(name, [](const Options& options) { return std::make_shared<M>(options); });
}

/// The same for a class whose constructor takes `Options`, or nothing.
template <typename O>
bool register_objective(const std::string& name) {
  return register_objective(name, []([[maybe_unused]] const Options& options) {
    if constexpr (std::is_constructible_v<O, const Options&>) {
      return std::make_shared<O>(options);
    } else {
      return std::make_shared<O>();
    }
  });
}

/// All that are registered.
std::vector<std::string> model_names();
/// The objectives that accept `model`.
std::vector<std::string> objective_names(Model& model);

/// Refuses options that the model does not read.
std::shared_ptr<Model> make_model(const std::string& name, const Options& options);
/// Refuses unread options, and a model that the objective does not suit, naming the objectives that do.
std::shared_ptr<Objective> make_objective(const std::string& name, Model& model, const Options& options = {});

}  // namespace harmonium

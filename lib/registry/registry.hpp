#pragma once

#include "harmonium/registry.hpp"

namespace harmonium::detail {

/// The name under which `name` is registered: "harmonium/rbm" for "rbm", unless a user has taken "rbm".
std::string full_model_name(const std::string& name);

std::vector<std::string> all_objective_names();

/// As `make_objective`, but whether a model suits it is asked only when it starts.
std::shared_ptr<Objective> objective_for_any_model(const std::string& name, const Options& options);

}  // namespace harmonium::detail

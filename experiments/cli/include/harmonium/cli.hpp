#pragma once

#include <string>

#include "harmonium/registry.hpp"

namespace harmonium {

/// The `harmonium` command line, over every registered model and objective. Returns the exit status.
int run_cli(int argc, const char* const* argv, const std::string& default_model = "");

/// The same with a user's model, which `--model` then defaults to.
template <typename M>
int run_cli(const std::string& name, int argc, const char* const* argv) {
  register_model<M>(name);
  return run_cli(argc, argv, name);
}

}  // namespace harmonium

#pragma once

#include "model/cache.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

/// "model 'NAME'", by the name that it was made under, or else by its class.
inline std::string title_of(const Model& model) {
  const auto& registered = ModelCache::of(model)->name;
  const auto& name = registered.empty() ? model.name() : registered;
  return fmt::format("model '{}'", name.substr(name.find_last_of("/:", name.find('<')) + 1));
}

/// Runs `work`, and puts the model's name in front of any refusal.
template <typename Work>
auto naming_model(const Model& model, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("model '")) throw;
    fail("{}: {}", title_of(model), error.what());
  }
}

}  // namespace harmonium::detail

#pragma once

#include <memory>

#include "harmonium/model.hpp"

namespace harmonium::detail {

struct Analysis;

/// What the library remembers about one model between calls.
struct ModelCache {
  static const std::shared_ptr<ModelCache>& of(const Model& model) { return model.cache_; }

  bool force_general_path = false;
  std::shared_ptr<Analysis> analysis;
};

}  // namespace harmonium::detail

#pragma once

#include "support/operations.hpp"

namespace harmonium::test {

/// A small energy composed from `operations()`, over random supports and sizes.
struct RandomEnergy {
  explicit RandomEnergy(uint64_t seed);

  std::unique_ptr<Improvised> model;
  std::string description;
  /// False if it has a part that may couple hidden units, leave their family or mix rows.
  bool derivable = true;
  bool smooth = true;
  bool has_true_score = true;
};

}  // namespace harmonium::test

#pragma once

#include "support/operations.hpp"

namespace harmonium::test {

/// A seeded network on small pictures: convolutions of every kind, pooling, normalisation, residual
/// connections and operations that have no rule, under hidden units of any family or none.
struct RandomArchitecture {
  explicit RandomArchitecture(uint64_t seed);

  std::unique_ptr<Improvised> model;
  std::string description;
};

}  // namespace harmonium::test

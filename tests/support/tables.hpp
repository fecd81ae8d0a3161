#pragma once

#include <functional>
#include <random>

#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {

/// Seeded draws for generated tables.
struct Dice {
  explicit Dice(uint64_t seed = 0) : engine(seed) {}

  double normal(double mean = 0, double deviation = 1) {
    return std::normal_distribution(mean, deviation)(engine);
  }
  double uniform() { return std::uniform_real_distribution()(engine); }
  bool chance(double p) { return uniform() < p; }
  int below(int count) { return static_cast<int>(engine() % count); }

  std::mt19937_64 engine;
};

/// A table in a scratch folder, and the model `table` trained on it.
struct TrainedTable {
  /// `line` gives the row of each number.
  TrainedTable(const std::string& header, int rows, const std::function<std::string(int)>& line,
               const Words& flags = {});

  /// Runs a command on the model, with the training file as --data unless `more` gives another.
  Finished ask(const std::string& command, const Words& more) const;
  /// What a command writes to --out, as text, and as a table.
  std::string written(const std::string& command, const Words& more = {}) const;
  Dataset answer(const std::string& command, const Words& more = {}) const;

  Scratch scratch;
  std::string file;
  std::string folder = scratch / "run";
  std::string messages;  ///< Of the training.
};

}  // namespace harmonium::test

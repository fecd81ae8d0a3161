#pragma once

#include "derive/energy_structure.hpp"

namespace harmonium::detail {

/// Numerical tests of an energy at many states. They can refute what the record seems to show, and prove
/// nothing: a term may be zero wherever they look.
class Probe {
 public:
  /// At random states, or at the rows of `v` and `h` where those are given.
  explicit Probe(const Energy& energy, int64_t numbers_per_row, const Tensor& v = {}, const Tensor& h = {});

  /// Whether the energy can be evaluated, and is finite at these states.
  bool finite() const;
  /// Refuses an energy in which one row affects another.
  void require_separate_rows();

  /// For each block, the first of its fits that is not refuted. Refuses, by the block's name, if all are.
  std::vector<Fit> fit_hidden(const std::vector<std::vector<Fit>>& fits);
  std::vector<Fit> fit_visible(const std::vector<std::vector<Fit>>& fits);

  /// Whether `difference` is no more than the rounding in terms of total `size`, in each finite row.
  bool negligible(const Tensor& difference, const Tensor& size) const;

 private:
  std::vector<Fit> fit(const BlockEnergy& energy, const Layer& layer, const std::string& side,
                       const std::vector<std::vector<Fit>>& fits);
  void require_independent(const BlockEnergy& energy, const Layer& layer, const std::string& side);
  bool survives(const BlockEnergy& energy, const Block& block, const Fit& fit);
  Tensor spread_states(const Units& units);

  const Energy& energy_;
  const Model& model_;
  torch::TensorOptions options_;
  Generator generator_;
  bool on_data_;
  int64_t rows_;
  Tensor v_;
  std::vector<Tensor> h_;
};

}  // namespace harmonium::detail

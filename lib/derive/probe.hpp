#pragma once

#include "derive/energy.hpp"
#include "derive/natural.hpp"

namespace harmonium::detail {

/// Numerical tests of an energy at many random states. They are meant to run on perturbed float64
/// parameters, since zeros hide structure.
class Probe {
 public:
  explicit Probe(const Energy& energy);

  /// Whether the energy can be evaluated, and is finite at typical states.
  bool finite() const;
  /// Refuses an energy in which one row affects another.
  void require_separate_rows();

  /// The family of each block. Refuses, with the block and the reason, if there is none.
  std::vector<Fit> fit_hidden();
  std::vector<Fit> fit_visible();

  /// Whether `difference` is no more than the rounding in terms of total `size`, in each finite row.
  bool negligible(const Tensor& difference, const Tensor& size) const;

 private:
  std::vector<Fit> fit(const BlockEnergy& energy, const Layer& layer, const std::string& side,
                       const char* given);
  void require_independent(const BlockEnergy& energy, const Layer& layer, const std::string& side,
                           const char* given);
  bool fits(const BlockEnergy& energy, const Block& block, const Fit& fit);
  Tensor spread_states(const Units& units);

  const Energy& energy_;
  const Model& model_;
  torch::TensorOptions options_;
  Generator generator_;
  Tensor v_;
  std::vector<Tensor> h_;
};

}  // namespace harmonium::detail

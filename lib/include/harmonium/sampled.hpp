#pragma once

#include "harmonium/derive.hpp"

// For hidden units that no order sums out, as in a deep Boltzmann machine. They fall into layers. Given the
// others, the first is still summed out exactly: that is the partial free energy F(v,h), and F(v) is
// −log ∫ exp(−F(v,h)) over the other layers.
namespace harmonium {

/// Whether all hidden units are summed out exactly. If not, derive.hpp refuses p(h|v), F and what needs them.
bool is_exact(Model& model);
/// Refuses a model that is not, for an objective that a sampled F would bias.
void require_exact(Model& model);

/// How `infer_hidden` works.
struct InferenceOptions {
  /// "samples" of p(h|v) by block Gibbs, "mean-field", or "auto" for mean field where the units are discrete
  /// and the energy is affine in each layer.
  std::string method = "auto";
  /// 0 for ten of mean field, or for twice as many Gibbs sweeps as chains need to forget their start.
  int64_t sweeps = 0;
};

/// Both are [rows, hidden width].
struct Inferred {
  Tensor values;  ///< The means, or the draw.
  Tensor draw;    ///< A state of the hidden units, under either method.
};
/// Refuses a model that is exact.
Inferred infer_hidden(Model& model, const Tensor& v, Generator& generator,
                      const InferenceOptions& options = {});

// For a model that is exact, these ignore `h` and are the functions of derive.hpp.
/// F(v,h), [rows].
Tensor partial_free_energy(Model& model, const Tensor& v, const Tensor& h);
/// −∇ᵥF(v,h), [rows, width].
Tensor partial_score(Model& model, const Tensor& v, const Tensor& h);
/// The theorem's terms for F(v,h).
ScoreTerms partial_score_terms(Model& model, const Tensor& v, const Tensor& h);

}  // namespace harmonium

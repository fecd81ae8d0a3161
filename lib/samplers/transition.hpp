#pragma once

#include "derive/posterior/layered.hpp"
#include "harmonium/sampling.hpp"

namespace harmonium::detail {

/// The kind of transition that options lead to. A state is a row of v, followed by h where the hidden units
/// are sampled. Use it without gradients.
class Transition {
 public:
  Transition(Model& model, const SamplerOptions& options);

  const std::string& method() const { return method_; }

  /// As `advance`. `after_step` gets each new v, and something with the same expectation but less noise.
  Chains run(Chains chains, int64_t steps, Generator& generator,
             const std::function<void(const Tensor& v, const Tensor& estimate)>& after_step = {});

 private:
  /// `hidden` is empty or from an earlier state.
  Tensor state_at(const Tensor& v, Tensor hidden, Generator& generator);
  /// Moves the states in `chains.v`.
  void move(Chains& chains, const Tensor& beta, Generator& generator);
  void move_by_blocks(Chains& chains, const Tensor& beta, Generator& generator);
  /// Null unless whole sweeps of block Gibbs can run as one tape.
  FastPath* path_of_sweeps(const Chains& chains);
  /// What β multiplies in the density that the last move left unchanged.
  Tensor potential(const Tensor& states);

  Derivation whole_;
  std::optional<Layered> layered_;
  /// What moves v. Sampled hidden units move with it, unless block Gibbs can take v by itself.
  Derivation* mover_ = &whole_;
  SamplerOptions options_;
  std::string method_;
  // Of the last step of block Gibbs.
  Tensor last_h_;
  std::optional<Conditionals> last_conditionals_;
};

/// What "auto" leads to, but "gwg" in place of a sweep that evaluates the energy for each of many units.
std::string quickest_method(Model& model);

}  // namespace harmonium::detail

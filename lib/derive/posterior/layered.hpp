#pragma once

#include "derive/derivation.hpp"
#include "derive/posterior/layer_view.hpp"

namespace harmonium::detail {

/// Approximate inference, a layer at a time, for hidden units that cannot be summed out. It is valid for as
/// long as the derivation that it is made from.
class Layered {
 public:
  using Blocks = std::vector<Tensor>;

  explicit Layered(Derivation& whole);

  size_t size() const { return derivations_.size(); }
  /// Whether some blocks move by HMC. There is then no mean field, and so no bound on F.
  bool has_hmc() const { return !whole_.analysis().layers->by_hmc.empty(); }
  LayerView& view(size_t k);
  /// Of the view of layer k. The first has F(v, h) with that layer summed out, and the model's own log Z.
  Derivation& derivation(size_t k);

  /// A product of one distribution for each layer.
  struct MeanField {
    Blocks means;
    std::vector<Natural> natural;  ///< By layer.
  };
  /// Each sweep sets each layer to its conditional at the others' means. 0 is the default number.
  MeanField mean_field(const Tensor& v, int64_t sweeps = 0);
  Blocks sample(const MeanField& q, Generator& generator);

  /// Redraws each layer in turn, from the conditionals of exp(−βE).
  void sweep(const Tensor& v, Blocks& h, Generator& generator, const Tensor& beta = {});
  /// From p(h|v), by sweeps that start at a draw from the mean field, or at random. With 0, as many as are
  /// needed.
  Blocks draw(const Tensor& v, int64_t sweeps, Generator& generator);

  /// E[h|v], flat, by mean field or else from some draws.
  Tensor means(const Tensor& v);

  /// An estimate of E_q[F(v,h) + log q(h)] ≥ F(v), where q is the mean field of all layers but the first.
  Tensor free_energy_bound(const Tensor& v, Generator& generator);

 private:
  BlockConditionals conditionals(size_t k, const Natural& natural);
  Blocks draw_with_hmc(const Tensor& v, int64_t sweeps, Generator& generator);
  int64_t sweeps_to_forget(const Tensor& v, Generator& generator);

  Derivation& whole_;
  std::vector<std::unique_ptr<Derivation>> derivations_;
  std::vector<LayerView*> views_;
};

/// The model itself or, if its hidden units are sampled, the view that has the same log Z and an exact F.
Model& summable(Model& model);

}  // namespace harmonium::detail

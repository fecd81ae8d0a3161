#pragma once

#include <functional>

#include "harmonium/derive.hpp"

// Natural parameters from an energy treated as a black box.
namespace harmonium::detail {

/// How one block's conditional is obtained.
struct Fit {
  std::shared_ptr<const Family> family;
  /// For discrete units in which the energy is not affine: compare their states, one column at a time.
  bool by_differences = false;

  bool operator==(const Fit&) const = default;
};

using Natural = std::vector<std::vector<Tensor>>;  // By block, then by statistic.
using BlockEnergy = std::function<Tensor(const std::vector<Tensor>& blocks)>;

/// E(v,h) = rest − Σ natural·T(h).
struct Marginal {
  Tensor rest;
  Natural natural;
};

/// η in E = rest − Σ η·T(x). `like` gives the number of rows, the type and the device.
Natural natural_parameters(const BlockEnergy& energy, const Layer& layer, const std::vector<Fit>& fits,
                           const Tensor& like);

/// The rest of the same energy, [rows].
Tensor rest_of_energy(const BlockEnergy& energy, const Layer& layer, const std::vector<Fit>& fits,
                      const Natural& natural, const Tensor& like);

/// Σₛ ηₛ·Tₛ(x) of each column.
Tensor inner_product(const Family& family, const std::vector<Tensor>& natural, const Tensor& x);

/// The same summed over a flat layer, [rows].
Tensor inner_product(const Layer& layer, const std::vector<Fit>& fits, const Natural& natural,
                     const Tensor& x);

/// Refuses, by the block's name, a conditional that cannot be normalised.
std::shared_ptr<const Conditional> make_conditional(const Block& block, const Fit& fit,
                                                    const std::vector<Tensor>& natural);

using BlockConditionals = std::vector<std::shared_ptr<const Conditional>>;
BlockConditionals make_conditionals(const Layer& layer, const std::vector<Fit>& fits, const Natural& natural);

/// rest − Σ Φ(η).
Tensor marginalise(Tensor rest, const BlockConditionals& conditionals);

}  // namespace harmonium::detail

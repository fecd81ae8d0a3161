#include "derive/posterior/joint_terms.hpp"

#include <torch/utils.h>

#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

using Role = Elimination::Role;

/// Evaluates the energy at every pair of a row and a state. Tensors here are [rows · states, ...].
class StateEvaluation {
 public:
  StateEvaluation(const JointEnergy& energy, const Elimination& order, const Tensor& v, bool at_once)
      : energy_(energy), order_(order), v_(v), at_once_(at_once || order.states == 1) {
    const Differentiating outside_inference;
    const auto all = table_on(order.settings, v.options());
    settings_ = split_blocks(order.layer, all.repeat({v.size(0), 1}));
    references_ = split_blocks(order.layer, all.narrow(0, 0, 1));
  }

  Tensor operator()(const std::vector<Tensor>& h) const {
    if (at_once_) return energy_(v_.unsqueeze(1).expand({-1, order_.states, -1}).flatten(0, 1), h);
    std::vector<Tensor> energies;
    for (int64_t k = 0; k < order_.states; ++k) {
      auto blocks = h;
      for (auto& block : blocks) block = by_row(block).select(1, k).contiguous();
      energies.push_back(energy_(v_, blocks));
    }
    return torch::stack(energies, 1).flatten();
  }

  Tensor by_row(const Tensor& x) const { return x.unflatten(0, {v_.size(0), order_.states}); }

  /// With the enumerated units in each state, and the others at their references.
  std::vector<Tensor> settings() const {
    auto blocks = settings_;
    for (auto& block : blocks) block = block.contiguous();
    return blocks;
  }

  /// `base`, and the part of `table` that the enumerated units make.
  JointTerms enumerated_terms() const {
    const auto energies = by_row((*this)(settings()));
    const auto base = energies.select(1, 0);
    const auto groups = order_.enumerated_groups();
    if (groups.size() > 1 && order_.degree >= 0) return {base, by_row(changes_along_paths()), {}};
    std::vector<Tensor> changes(order_.groups, torch::zeros_like(energies));
    for (const auto group : groups)
      changes[group] =
          (groups.size() == 1 ? energies : by_row((*this)(with_only(group)))) - base.unsqueeze(1);
    return {base, torch::stack(changes, 2), {}};
  }

  void add_independent(JointTerms& terms, const std::vector<Fit>& fits) const {
    std::vector<size_t> blocks;
    Layer layer;
    std::vector<Fit> own_fits;
    for (size_t block = 0; block < order_.layer.size(); ++block) {
      if (order_.roles[block] != Role::independent) continue;
      blocks.push_back(block);
      layer.push_back(order_.layer[block]);
      own_fits.push_back(fits[block]);
    }
    const auto energy = [&](const std::vector<Tensor>& x) {
      auto h = settings();
      for (size_t i = 0; i < blocks.size(); ++i) h[blocks[i]] = x[i];
      return (*this)(h);
    };
    const auto natural = natural_parameters(energy, layer, own_fits, settings_.front());
    terms.natural.resize(order_.layer.size());
    for (size_t i = 0; const auto block : blocks) {
      for (const auto& eta : natural[i++]) terms.natural[block].push_back(by_row(eta));
      terms.table = terms.table + order_.column_groups[block].scatter(inner_product(
                                      *fits[block].family, terms.natural[block], references_[block]));
    }
  }

  /// The precision takes a product with the Hessian for each place in a group, in all groups at once.
  void add_gaussian(JointTerms& terms) const {
    const bool differentiable = torch::GradMode::is_enabled();
    const Differentiating enabled;
    auto h = settings();
    const auto y = torch::zeros_like(gaussian_columns(order_, h)).requires_grad_();
    for (int64_t block = 0, first = 0; block < std::ssize(h); ++block) {
      if (order_.roles[block] != Role::gaussian) continue;
      h[block] = y.narrow(1, first, h[block].size(1)).contiguous();
      first += h[block].size(1);
    }
    const auto slope = by_gaussian_group(order_, derivative((*this)(h), y, true));
    std::vector<Tensor> columns;
    for (const auto& place : slope.unbind(2))
      columns.push_back(by_gaussian_group(order_, derivative(place, y, differentiable)));
    terms.field = by_row(-(differentiable ? slope : slope.detach()));
    terms.precision = by_row(torch::stack(columns, 3));
  }

 private:
  std::vector<Tensor> with_only(int64_t group) const {
    auto h = settings();
    const auto chosen = torch::arange(order_.groups, v_.options().dtype(torch::kLong)) == group;
    for (size_t block = 0; block < h.size(); ++block)
      h[block] = torch::where(order_.column_groups[block].gather(chosen), h[block], references_[block]);
    return h;
  }

  /// A group's change of energy is the integral of its own units' slopes along the straight path to its
  /// state, whatever the other groups do meanwhile. So one path serves all.
  Tensor changes_along_paths() const {
    const bool differentiable = torch::GradMode::is_enabled();
    const Differentiating enabled;
    auto changes = torch::zeros({settings_.front().size(0), order_.groups}, v_.options());
    for (const auto& [point, weight] : path_rule(order_.degree)) {
      auto h = settings();
      for (size_t block = 0; block < h.size(); ++block) {
        if (order_.roles[block] == Role::enumerated)
          h[block] = references_[block].lerp(h[block], point).requires_grad_();
      }
      const auto slopes = derivatives((*this)(h), h, differentiable);
      for (size_t block = 0; block < h.size(); ++block) {
        if (order_.roles[block] != Role::enumerated) continue;
        changes = changes.add(
            order_.column_groups[block].scatter(slopes[block] * (settings_[block] - references_[block])),
            weight);
      }
    }
    return changes;
  }

  const JointEnergy& energy_;
  const Elimination& order_;
  Tensor v_;
  bool at_once_;
  std::vector<Tensor> settings_;
  std::vector<Tensor> references_;  // [1, width]
};

}  // namespace

std::vector<Tensor*> JointTerms::parts() {
  std::vector all{&base, &table, &field, &precision, &pairs};
  for (auto& block : natural) {
    for (auto& eta : block) all.push_back(&eta);
  }
  std::erase_if(all, [](const Tensor* part) { return !part->defined(); });
  return all;
}

JointTerms JointTerms::tempered(const Tensor& beta) const {
  auto terms = *this;
  for (auto* part : beta.defined() ? terms.parts() : std::vector<Tensor*>()) {
    Index shape(part->dim(), 1);
    shape.front() = -1;
    *part = (*part * beta.view(shape));
  }
  for (auto& block : terms.natural) {
    for (auto& eta : block) eta = eta.size(0) > 1 ? eta.expand_as(block.front()) : eta;
  }
  return terms;
}

JointTerms joint_terms(const JointEnergy& energy, const Elimination& order, const std::vector<Fit>& fits,
                       const Tensor& v, bool at_once) {
  const StateEvaluation evaluation(energy, order, v, at_once);
  auto terms = evaluation.enumerated_terms();
  evaluation.add_independent(terms, fits);
  if (order.gaussians) evaluation.add_gaussian(terms);
  return terms;
}

Tensor energy_from(const JointTerms& terms, const Elimination& order, const std::vector<Fit>& fits,
                   const std::vector<Tensor>& h) {
  const auto settings = split_blocks(order.layer, table_on(order.settings, terms.table.options()));
  auto energies = terms.table, distances = torch::zeros_like(energies);
  for (size_t block = 0; block < h.size(); ++block) {
    const auto& groups = order.column_groups[block];
    const auto x = h[block].unsqueeze(1);
    if (order.roles[block] == Role::enumerated)
      distances = distances + groups.scatter((x - settings[block]).abs());
    if (order.roles[block] == Role::independent)
      energies = energies - groups.scatter(inner_product(*fits[block].family, terms.natural[block], x));
  }
  if (order.gaussians) {
    const auto y = by_gaussian_group(order, gaussian_columns(order, h)).unsqueeze(1);
    const auto pull = 0.5 * (terms.precision * y.unsqueeze(3)).sum(4) - terms.field;
    energies = energies + order.gaussians->groups.scatter((pull * y).sum(3));
  }
  return terms.base +
         torch::where((distances == 0) & possible_states(order, energies.device()), energies, 0).sum({1, 2});
}

void refuse_own_normaliser(const Block& block) {
  fail("the units of block '{}' are coupled, so none has a normaliser of its own; use free_energy",
       block.name);
}

Tensor possible_states(const Elimination& order, torch::Device device) {
  const auto options = torch::dtype(torch::kLong).device(device);
  return torch::arange(order.states, options).unsqueeze(1) < table_on(order.states_of, device);
}

Tensor gaussian_columns(const Elimination& order, const std::vector<Tensor>& blocks) {
  std::vector<Tensor> own;
  for (size_t block = 0; block < blocks.size(); ++block) {
    if (order.roles[block] == Role::gaussian) own.push_back(blocks[block]);
  }
  return join_blocks(own);
}

Tensor by_gaussian_group(const Elimination& order, const Tensor& columns) {
  const auto& gaussians = order.gaussians.value();
  return gaussians.gathered.gather(torch::constant_pad_nd(columns, {0, 1}))
      .unflatten(-1, {-1, gaussians.size});
}

}  // namespace harmonium::detail

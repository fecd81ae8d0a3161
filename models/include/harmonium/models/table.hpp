#pragma once

#include <numbers>

#include "harmonium/mixture_form.hpp"

namespace harmonium::models {

/// A mixture for a table of numbers x and one-hot categories c. With a one-hot h,
/// E = Σₖ hₖ [½‖(x − μₖ)Lₖ‖² − log det(Lₖ/√2π) − c·log pₖ − log wₖ], so each component is a Gaussian with the
/// precision LₖLₖ′ times independent categories, and Z = 1. It is the mean of several such mixtures, its
/// members.
struct Table : Model, MixtureEnsemble {
  Tensor means;  ///< μ, [components, numbers]
  Tensor root;  ///< L, [components, numbers, numbers]: its lower triangle, with the diagonal before softplus.
  Tensor logits;       ///< log p up to a constant for each category, [components, states].
  Tensor hidden_bias;  ///< log w up to a constant for each member, [members, components of each].
  Tensor category;     ///< Marks the states of each category, [states, categories].

  /// Reads "members", "hidden" for the components of each, and what `reads_tables` passes.
  explicit Table(const Options& o) {
    const auto d = o.columns(), count = o.size("members", 8), each = o.size("hidden", 8);
    const auto states = o.sizes("states", std::vector<int64_t>(d, 3));
    const auto kinds = o.text("kinds", std::string((d + 1) / 2, 'r') + std::string(d / 2, 'c'));
    if (std::ssize(states) != d || std::ssize(kinds) != d)
      throw Error("the options 'states' and 'kinds' need an entry for each column");
    std::vector<int64_t> sizes;
    for (int64_t column = 0, run = 0; column < d; column += run) {
      const bool numeric = kinds[column] == 'r';
      run = numeric
                ? static_cast<int64_t>(std::min(kinds.size(), kinds.find_first_not_of('r', column))) - column
                : 1;
      if (!numeric) sizes.push_back(std::max<int64_t>(2, states[column]));
      visible("v" + std::to_string(column), numeric ? real(run) : one_hot(1, sizes.back()));
    }
    const auto numbers = d - std::ssize(sizes), all = count * each;
    constexpr int64_t most_numbers = 300;
    if (numbers > most_numbers)
      throw Error("the model table takes at most 300 columns of numbers; leave some out, or give --bins 16");
    hidden("h", one_hot(1, all));
    const auto owners = torch::repeat_interleave(torch::tensor(sizes, torch::kLong));
    category = register_buffer("category", 1.0 * (owners.unsqueeze(1) == torch::arange(std::ssize(sizes))));
    const auto parameter = [&](const char* name, const Tensor& start) {
      return start.numel() > 0 ? register_parameter(name, start) : Tensor();
    };
    means = parameter("means", 0.5 * torch::randn({all, numbers}));
    root = parameter("root", torch::zeros({all, numbers, numbers}));
    logits = parameter("logits", 0.1 * torch::randn({all, owners.numel()}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({count, each}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    auto energies = std::log(members()) - hidden_bias.log_softmax(1).flatten();
    if (means.defined()) {
      const auto diagonal = torch::softplus(root.diagonal(0, 1, 2)),
                 L = root.tril(-1) + diagonal.diag_embed();
      const auto z =
          cells(v, true).matmul(L.transpose(0, 1).flatten(1)) - means.unsqueeze(1).bmm(L).flatten();
      energies = 0.5 * z.square().unflatten(1, means.sizes()).sum(2) +
                 (energies + (0.5 * std::log(2 * std::numbers::pi) - diagonal.log()).sum(1));
    }
    if (logits.defined())
      energies = (energies + logits.exp().matmul(category).log().sum(1)) - cells(v, false).matmul(logits.t());
    return (h["h"].flatten(1) * energies).sum(1);
  }

  int64_t members() const override { return hidden_bias.size(0); }

  void set_member(int64_t member, const MixtureForm& form) override {
    const auto set = [&](const Tensor& all, const Tensor& some, double otherwise) {
      if (all.defined())
        all.unflatten(0, {members(), -1})[member].fill_(otherwise).slice(0, 0, some.size(0)).copy_(some);
    };
    const auto L = torch::linalg_cholesky(torch::cholesky_inverse(torch::linalg_cholesky(form.covariances)));
    const auto diagonal = L.diagonal(0, 1, 2);
    set(root, L.tril(-1) + (diagonal + (-(-diagonal).expm1()).log()).diag_embed(), 0);
    set(means, form.means, 0);
    set(logits, form.log_probabilities, 0);
    constexpr double no_weight = -1000;
    set(hidden_bias.flatten(), form.log_weights, no_weight);
  }

  /// A component needs several rows for each column. Then come as many members as a second's work a sweep
  /// allows.
  TrainingDefaults training_defaults(const DataSize& data) const override {
    const auto rows = static_cast<double>(std::max<int64_t>(1, data.rows)),
               columns = static_cast<double>(data.columns);
    const double affordable = 1e9 / (rows * (10 + columns * columns * (0.05 + columns / 150)));
    const auto each =
        std::clamp(std::min({rows / (12 + 2 * columns), 0.6 * std::sqrt(rows), affordable / 8}), 1.0, 64.0);
    const auto count = std::clamp(affordable / std::max(8.0, each), 8.0, 32.0);
    return {.objective = "da",
            .steps = 1,
            .model_options = {{"hidden", std::lround(each)}, {"members", std::lround(count)}},
            .reads_tables = true,
            .keeps_numbers = true};
  }

 private:
  /// The columns of v that are numbers, or else those of the categories.
  Tensor cells(const Tensor& v, bool numeric) const {
    std::vector<Tensor> parts;
    for (const auto& block : visible_layer()) {
      if ((block.units.states == 1) == numeric)
        parts.push_back(v.narrow(1, block.offset, block.units.width()));
    }
    return torch::cat(parts, 1);
  }
};

}  // namespace harmonium::models

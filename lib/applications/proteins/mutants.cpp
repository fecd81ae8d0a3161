#include <torch/utils.h>

#include "applications/proteins/pairs.hpp"
#include "harmonium/derive.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

using detail::fail;

int64_t states_for(const Model& model, const Sites& sites) {
  const auto units = detail::uniform_discrete_units(model.visible_layer());
  if (!units || units->count() != std::ssize(sites.reference) || units->states < std::ssize(sites.alphabet))
    fail("the wild type has {} sites and {} letters, which are not the model's visible units",
         sites.reference.size(), sites.alphabet.size());
  return units->states;
}

/// The sequence with the changes made; empty if the model cannot express one of them.
std::string mutated(const Sites& sites, const std::string& mutant) {
  auto changes = detail::lower_case(mutant), sequence = sites.reference;
  if (changes == "wt" || changes == "wild" || changes == "_wt") return sequence;
  for (const auto* change_of_length : {"del", "ins", "dup", "fs"}) {
    if (changes.find(change_of_length) != std::string::npos) return "";
  }
  for (auto& letter : changes) {
    letter = std::string_view(",;+/ ").find(letter) != std::string_view::npos
                 ? ':'
                 : static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  }
  bool expressible = true;
  for (const auto change : detail::split(changes, ':')) {
    if (change.empty() && !changes.empty()) continue;
    const auto number =
        change.size() < 3 ? std::nullopt : detail::parse<int64_t>(change.substr(1, change.size() - 2));
    if (!number || *number < 1 || (change.front() >= '0' && change.front() <= '9'))
      fail("{:?} is no mutant; write it as in V29A, or V29A:K30R", mutant);
    const size_t site = std::ranges::find(sites.numbers, *number) - sites.numbers.begin();
    if (site < sequence.size() && sites.reference[site] != change.front()) {
      fail(
          "the mutant {} has {} at residue {}, where the wild type has {}; number the residues as in the "
          "name of the "
          "focus sequence, which here has {} to {}",
          mutant, change.front(), *number, sites.reference[site],
          *std::ranges::find_if(sites.numbers, [](int64_t own) { return own > 0; }),
          std::ranges::max(sites.numbers));
    }
    const char letter = change.back() == '=' ? change.front() : change.back();
    expressible = expressible && site < sequence.size() && sites.alphabet.find(letter) != std::string::npos;
    if (expressible) sequence[site] = letter;
  }
  return expressible ? sequence : "";
}

Tensor one_hot_rows(const Model& model, const Sites& sites, const std::vector<std::string>& sequences) {
  const auto states = states_for(model, sites);
  const auto rows = torch::zeros({std::ssize(sequences), width(model.visible_layer())}, torch::kByte);
  auto unit = rows.accessor<uint8_t, 2>();
  for (int64_t row = 0; row < rows.size(0); ++row) {
    for (int64_t site = 0; site < std::ssize(sequences[row]); ++site) {
      auto code = sites.alphabet.find(sequences[row][site]);
      if (code == std::string::npos) code = sites.alphabet.find('-');
      if (code != std::string::npos) unit[row][site * states + static_cast<int64_t>(code)] = 1;
    }
  }
  return rows.to(model.tensor_options());
}

/// From 1, with ties at their mean.
Tensor mean_ranks(const Tensor& x) {
  const auto sorted = std::get<0>(x.sort());
  return (torch::searchsorted(sorted, x) + torch::searchsorted(sorted, x, false, true) + 1)
             .to(torch::kDouble) /
         2;
}

}  // namespace

Tensor detail::reference_row(const Model& model, const Sites& sites) {
  return one_hot_rows(model, sites, {sites.reference});
}

Tensor mutant_scores(Model& model, const Sites& sites, const std::vector<std::string>& mutants) {
  const torch::NoGradGuard no_gradients;
  const detail::Evaluating evaluating(model);
  const auto scores = torch::empty({std::ssize(mutants)}, torch::kDouble);
  constexpr size_t chunk = 500;
  for (size_t first = 0; first < mutants.size(); first += chunk) {
    // The wild type is in every batch, so that it is rounded as its mutants are.
    std::vector<std::string> sequences{sites.reference};
    for (size_t i = first; i < std::min(mutants.size(), first + chunk); ++i)
      sequences.push_back(mutated(sites, mutants[i]));
    const auto F = free_energy(model, one_hot_rows(model, sites, sequences)).to(torch::kCPU, torch::kDouble);
    const auto energy = F.accessor<double, 1>();
    for (int64_t i = 1; i < F.size(0); ++i)
      scores.data_ptr<double>()[first + i - 1] = sequences[i].empty() ? NAN : energy[0] - energy[i];
  }
  return scores;
}

std::vector<std::string> single_mutants(const Sites& sites) {
  std::vector<std::string> mutants;
  for (size_t site = 0; site < sites.reference.size(); ++site) {
    for (const char letter : sites.alphabet) {
      if (sites.reference[site] != '-' && letter != '-' && letter != sites.reference[site])
        mutants.push_back(fmt::format("{}{}{}", sites.reference[site], sites.numbers[site], letter));
    }
  }
  return mutants;
}

double detail::spearman(const Tensor& x, const Tensor& y) {
  const auto both = x.isfinite() & y.isfinite();
  if (both.sum().item<int64_t>() < 2) return NAN;
  return torch::stack({mean_ranks(x.masked_select(both)), mean_ranks(y.masked_select(both))})
      .corrcoef()[0][1]
      .item<double>();
}

}  // namespace harmonium

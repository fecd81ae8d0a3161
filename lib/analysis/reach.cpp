#include "analysis/reach.hpp"

#include "ir/ops/arithmetic.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

constexpr int32_t no_units = 0;
/// Stands for any set of more than `most_colours` units, for which colours would gain little.
constexpr int32_t any_unit = 1;

std::vector<int32_t> distinct(std::vector<int32_t> numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  return numbers;
}

}  // namespace

Reach::Reach(const Expr& input, int64_t states, bool slopes, Frozen frozen, int64_t columns)
    : input_(input), states_(states), slopes_(slopes), frozen_(std::move(frozen)), columns_(columns) {
  interned({});
  interned({-1});
}

int32_t Reach::interned(Units units) {
  if (std::ssize(units) > threshold(Threshold::most_colours)) return any_unit;
  const auto [entry, added] = numbers_.try_emplace(std::move(units), static_cast<int32_t>(members_.size()));
  if (added) members_.push_back(&entry->first);
  return entry->second;
}

int32_t Reach::united(Sets sets) {
  std::erase(sets, no_units);
  sets = distinct(std::move(sets));
  if (sets.size() < 2 || sets.front() == any_unit) return sets.empty() ? no_units : sets.front();
  if (const auto known = unions_.find(sets); known != unions_.end()) return known->second;
  Units units;
  for (const auto set : sets) units.insert(units.end(), members_[set]->begin(), members_[set]->end());
  // A lattice has millions of small unions, which are as quickly made again as found.
  constexpr size_t few = 8;
  const bool worth_keeping = units.size() > few;
  const auto all = interned(distinct(std::move(units)));
  if (worth_keeping) unions_.emplace(std::move(sets), all);
  return all;
}

const Reach::Sets& Reach::sets_of(const Node* node) {
  if (const auto known = known_.find(node); known != known_.end()) return known->second;
  auto sets = find(*node);
  const auto& zeros = zeros_of(node);
  for (size_t j = 0; j < zeros.size(); ++j) sets[j] = zeros[j] ? no_units : sets[j];
  return known_[node] = std::move(sets);
}

const std::vector<bool>& Reach::zeros_of(const Node* node) {
  if (const auto known = zeros_.find(node); known != zeros_.end()) return known->second;
  auto zeros = node->has_rows() ? find_zeros(*node) : std::vector<bool>();
  if (std::ranges::count(zeros, true) == 0) zeros.clear();
  return zeros_[node] = std::move(zeros);
}

std::vector<bool> Reach::find_zeros(const Node& node) {
  const auto* picks = picks_of(node);
  const auto instruction = node.op->instruction();
  const bool adds = instruction && (instruction->code == kernels::Opcode::add ||
                                    instruction->code == kernels::Opcode::scale);
  if (picks == nullptr && !adds && !is_product(node)) return {};
  const auto &first = zeros_of(node.operands.front()), &second = zeros_of(node.operands.back());
  const auto at = [](const std::vector<bool>& zeros, int64_t j) {
    return j < 0 || (!zeros.empty() && zeros[j]);
  };
  std::vector<bool> zeros(node.width);
  for (int64_t j = 0; j < node.width; ++j)
    zeros[j] = picks != nullptr ? at(first, (*picks)[j])
               : adds           ? at(first, j) && at(second, j)
                                : at(first, j) || at(second, j);
  return zeros;
}

Index Reach::units_in(int32_t set) const {
  return set == any_unit ? index_range(0, input_.width / states_)
                         : Index(members_[set]->begin(), members_[set]->end());
}

bool Reach::share_a_unit(int32_t a, int32_t b) const {
  if (a == no_units || b == no_units) return false;
  const auto in_b = [&](int32_t unit) { return std::ranges::binary_search(*members_[b], unit); };
  return a == any_unit || b == any_unit || std::ranges::any_of(*members_[a], in_b);
}

Reach::Sets Reach::find(const Node& node) {
  Sets sets(node.width, no_units);
  if (((slopes_ ? node.slopes : node.inputs) & input_.node->inputs) == 0 || (frozen_ && frozen_(&node)))
    return sets;
  if (node.as<Pointwise>() != nullptr) return of({node.operands.begin(), node.operands.end()});
  if (node.is_input()) {
    for (int64_t j = 0; j < std::min(node.width, columns_); ++j)
      sets[j] = interned({static_cast<int32_t>(j / states_)});
  } else if (const auto* picks = picks_of(node)) {
    const auto& operand = sets_of(node.operands[0]);
    for (int64_t j = 0; j < node.width; ++j) sets[j] = (*picks)[j] < 0 ? no_units : operand[(*picks)[j]];
  } else if (const auto links = node.op->links(node)) {
    const auto& operand = sets_of(node.operands[0]);
    Sets groups;
    for (const auto& columns : links->groups) {
      Sets read;
      for (const auto column : columns) read.push_back(operand[column]);
      groups.push_back(united(read));
    }
    for (int64_t j = 0; j < node.width; ++j) sets[j] = groups[links->group_of[j]];
  } else {
    Sets read;
    for (const auto* operand : node.operands) std::ranges::copy(sets_of(operand), std::back_inserter(read));
    std::ranges::fill(sets, united(read));
  }
  return sets;
}

Reach::Sets Reach::of(const std::vector<Expr>& values, int64_t columns) {
  Sets sets(values.front().width / columns, no_units);
  for (const auto& value : values) {
    if (!value.depends_on(input_.node->inputs)) continue;
    const auto& own = sets_of(value.node);
    for (int64_t j = 0; j < value.width; ++j) {
      auto& set = sets[j / columns];
      if (set != own[j]) set = set == no_units ? own[j] : united({set, own[j]});
    }
  }
  return sets;
}

/// Each unit in turn takes the first colour that none of its sets holds yet. For windows of r × r pixels that
/// gives r² colours, which is the least possible.
Colouring Reach::colouring(const Sets& sets) const {
  const auto units = input_.width / states_;
  Colouring plain{index_range(0, units), units};
  const auto listed = distinct(sets);
  if (std::ranges::binary_search(listed, any_unit)) return plain;
  std::vector<Index> sets_with(units);
  for (size_t i = 0; i < listed.size(); ++i) {
    for (const auto unit : *members_[listed[i]]) sets_with[unit].push_back(static_cast<int64_t>(i));
  }
  const auto words = static_cast<size_t>(threshold(Threshold::most_colours) + 63) / 64;
  std::vector<uint64_t> held(listed.size() * words);  // For each set, a bit for each colour.
  Colouring found;
  for (const auto& own : sets_with) {
    int64_t colour = 0;
    for (size_t word = 0; colour == static_cast<int64_t>(64 * word); ++word) {
      if (word == words) return plain;
      uint64_t taken = 0;
      for (const auto i : own) taken |= held[i * words + word];
      colour += std::countr_one(taken);
    }
    for (const auto i : own) held[i * words + colour / 64] |= uint64_t{1} << (colour % 64);
    found.colour_of.push_back(colour);
    found.count = std::max(found.count, colour + 1);
  }
  return 100 * (units - found.count) < threshold(Threshold::least_saving_by_colours) * units ? plain : found;
}

bool Reach::fits(const Colouring& colouring, const Sets& sets) const {
  return colouring.plain() || std::ranges::all_of(distinct(sets), [&](int32_t set) {
           if (set == any_unit) return false;
           Index colours;
           for (const auto unit : *members_[set]) colours.push_back(colouring.colour_of[unit]);
           return is_injective(colours);
         });
}

Tensor Reach::owners(const Colouring& colouring, const Sets& sets) const {
  auto table =
      torch::full({colouring.count, std::ssize(sets)}, std::ssize(colouring.colour_of), torch::kLong);
  auto* entries = table.data_ptr<int64_t>();
  for (int64_t j = 0; j < std::ssize(sets); ++j) {
    for (const auto unit : *members_[sets[j]])
      entries[colouring.colour_of[unit] * std::ssize(sets) + j] = unit;
  }
  return table;
}

}  // namespace harmonium::detail

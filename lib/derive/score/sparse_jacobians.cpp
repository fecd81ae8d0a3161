#include "derive/score/sparse_jacobians.hpp"

#include <unordered_map>

namespace harmonium::detail {
namespace {

/// For each value below `count`, the places where `index` has it.
std::vector<Index> places_by_value(const Index& index, int64_t count) {
  std::vector<Index> places(count);
  for (int64_t e = 0; e < std::ssize(index); ++e) places[index[e]].push_back(e);
  return places;
}

/// Gives pairs of numbers the numbers 0, 1, … in the order in which they come.
class PairNumbers {
 public:
  int64_t operator()(int64_t a, int64_t b) { return numbers_.try_emplace(a << 32 | b, size()).first->second; }
  int64_t find(int64_t a, int64_t b) const {
    const auto found = numbers_.find(a << 32 | b);
    return found == numbers_.end() ? -1 : found->second;
  }
  int64_t size() const { return std::ssize(numbers_); }

 private:
  std::unordered_map<int64_t, int64_t> numbers_;
};

}  // namespace

void SparseJacobians::require_room(int64_t entries) const {
  if (entries > most_entries_) throw TooDense();
}

SparseJacobians::Parts SparseJacobians::of(const Expr& x) {
  Parts parts;
  int64_t total = 0;
  for (const auto& [factor, core, picks] : routes_.of(x)) {
    for (const auto& inner : factor.is_zero() ? Parts() : of_core(core)) {
      if (picks.empty()) {
        parts.push_back({program_.multiply(program_.gather(factor, inner.columns), inner.entries),
                         inner.columns, inner.sources});
        require_room(total += inner.entries.width);
        continue;
      }
      const auto entries_of = places_by_value(inner.columns, core->width);
      Index taken, columns;
      for (int64_t j = 0; j < x.width; ++j) {
        if (picks[j] < 0) continue;
        require_room(total += std::ssize(entries_of[picks[j]]));
        taken.insert(taken.end(), entries_of[picks[j]].begin(), entries_of[picks[j]].end());
        columns.resize(taken.size(), j);
      }
      if (taken.empty()) continue;
      parts.push_back(
          {program_.multiply(program_.gather(factor, columns), program_.gather(inner.entries, taken)),
           columns, composed(inner.sources, taken)});
    }
  }
  return parts;
}

SparseJacobians::Part SparseJacobians::merged(const Parts& parts) {
  Part whole;
  PairNumbers numbers;
  std::vector<Index> places;
  for (const auto& [entries, columns, sources] : parts) {
    auto& own = places.emplace_back();
    for (size_t e = 0; e < columns.size(); ++e) {
      if (own.emplace_back(numbers(columns[e], sources[e])) < std::ssize(whole.columns)) continue;
      whole.columns.push_back(columns[e]);
      whole.sources.push_back(sources[e]);
    }
  }
  whole.entries = number(0, numbers.size());
  for (size_t i = 0; i < parts.size(); ++i)
    whole.entries =
        program_.add(whole.entries, program_.scatter(parts[i].entries, places[i], numbers.size()));
  return whole;
}

/// Each of the operand's vectors, as a token is, has a dense block for the sources that it sees.
SparseJacobians::Parts SparseJacobians::through_product(const Node& core, const Parts& operand) {
  const auto* matrix = core.operands[1];
  const auto [entries, columns, sources] = merged(operand);
  PairNumbers lines;  // A vector and a source.
  Index places;
  Part result;
  for (size_t e = 0; e < columns.size(); ++e) {
    const auto vector = columns[e] / matrix->height, line = lines(vector, sources[e]);
    places.push_back(line * matrix->height + columns[e] % matrix->height);
    if (line * matrix->width < std::ssize(result.columns)) continue;
    require_room(lines.size() * std::max(matrix->height, matrix->width));
    std::ranges::copy(index_range(vector * matrix->width, matrix->width), std::back_inserter(result.columns));
    result.sources.resize(result.columns.size(), sources[e]);
  }
  result.entries = program_.project(program_.scatter(entries, places, lines.size() * matrix->height), matrix);
  return {result};
}

const SparseJacobians::Parts& SparseJacobians::of_core(const Node* core) {
  if (const auto known = cores_.find(core); known != cores_.end()) return known->second;
  const auto all = index_range(0, core->width);
  if (core->is_input()) return cores_[core] = {{number(1, core->width), all, all}};
  const bool is_dense = core->op->role(*core) == OpRole::product && core->width == core->operands[1]->width;
  if (const auto filters = after_filters_ && is_dense ? routes_.jacobian(core, {}) : std::nullopt;
      filters && filters->is_constant() && filters->height() > 1) {
    filters_[coordinates_] = *filters;
    coordinates_ += core->width;
    return cores_[core] = {
               {number(1, core->width), all, index_range(coordinates_ - core->width, core->width)}};
  }
  const auto* targets = core->as<Linear>() != nullptr ? core->as<Linear>()->targets() : nullptr;
  if (targets == nullptr && core->op->role(*core) != OpRole::product) throw TooDense();
  auto parts = of(core->operands[0]);
  program_.set_origin(core->origin);
  if (parts.empty()) return cores_[core] = parts;
  if (targets == nullptr) return cores_[core] = through_product(*core, parts);
  for (auto& part : parts) part.columns = composed(*targets, part.columns);
  constexpr size_t most_parts = 4;
  if (parts.size() > most_parts) parts = {merged(parts)};
  for (auto& part : parts) part = merged({part});
  return cores_[core] = parts;
}

Expr SparseJacobians::orthonormal_gram(const Parts& first, const Parts& second, bool same, int64_t width) {
  auto total = number(0, width);
  for (size_t k = 0; k < second.size(); ++k) {
    const auto& right = second[k];
    PairNumbers places;
    for (size_t e = 0; e < right.columns.size(); ++e) places(right.columns[e], right.sources[e]);
    for (size_t i = 0; i < (same ? k + 1 : first.size()); ++i) {
      const auto& left = first[i];
      Index on_left, on_right;
      for (int64_t e = 0; e < left.entries.width; ++e) {
        if (const auto place = places.find(left.columns[e], left.sources[e]); place >= 0) {
          on_left.push_back(e);
          on_right.push_back(place);
        }
      }
      if (on_left.empty()) continue;
      const auto products =
          program_.multiply(program_.gather(left.entries, on_left), program_.gather(right.entries, on_right));
      total = program_.add(total, (same && i < k ? 2 : 1) *
                                      program_.scatter(products, composed(left.columns, on_left), width));
    }
  }
  return total;
}

Expr SparseJacobians::gradients_of(const Index& sources) {
  auto total = number(0, std::ssize(sources));
  auto blocks = filters_;
  if (std::ranges::min(sources) < routes_.input.width) blocks[0] = program_.identity(routes_.input.width);
  for (const auto& [first, matrix] : blocks) {
    auto own = sources;
    for (auto& source : own) source = source >= first && source < first + matrix.width ? source - first : -1;
    total = program_.add(total, program_.gather(matrix, own));
  }
  return total;
}

Expr SparseJacobians::gram_after_filters(const Part& first, const Part& second, bool same, int64_t width) {
  const auto entries_of = places_by_value(second.columns, width);
  PairNumbers pairs;
  Index on_left, on_right, pair_of, left_sources, right_sources, counts;
  for (int64_t e = 0; e < first.entries.width; ++e) {
    for (const auto other : entries_of[first.columns[e]]) {
      if (same && other < e) continue;
      on_left.push_back(e);
      on_right.push_back(other);
      counts.push_back(same && other > e ? 0 : -1);
      if (pair_of.emplace_back(pairs(first.sources[e], second.sources[other])) < std::ssize(left_sources))
        continue;
      left_sources.push_back(first.sources[e]);
      right_sources.push_back(second.sources[other]);
    }
    require_room(std::max(std::ssize(on_left), pairs.size() * routes_.input.width / 16));
  }
  if (on_left.empty()) return number(0, width);
  const auto metric =
      program_.fold(program_.multiply(gradients_of(left_sources), gradients_of(right_sources)));
  // A pair of different entries stands for both of its orders.
  const auto times = program_.add(number(1, std::ssize(counts)), program_.gather(number(1, 1), counts));
  const auto products =
      program_.multiply(program_.gather(first.entries, on_left), program_.gather(second.entries, on_right));
  return program_.scatter(
      program_.multiply(products, program_.multiply(times, program_.gather(metric, pair_of))),
      composed(first.columns, on_left), width);
}

std::optional<Expr> SparseJacobians::gram(const Expr& a, const Expr& b, int64_t most_entries) {
  most_entries_ = most_entries;
  try {
    const auto first = of(a), second = of(b);
    const auto sees_filters = [&](const Part& part) {
      return std::ranges::max(part.sources) >= routes_.input.width;
    };
    if (first.empty() || second.empty() ||
        (std::ranges::none_of(first, sees_filters) && std::ranges::none_of(second, sees_filters)))
      return orthonormal_gram(first, second, a == b, a.width);
    return gram_after_filters(merged(first), merged(second), a == b, a.width);
  } catch (const TooDense&) {
    return std::nullopt;
  }
}

}  // namespace harmonium::detail

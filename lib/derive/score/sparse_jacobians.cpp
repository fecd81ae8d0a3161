#include "derive/score/sparse_jacobians.hpp"

namespace harmonium::detail {

void SparseJacobians::require_room(int64_t entries) const {
  if (entries > most_entries_) throw TooDense();
}

SparseJacobians::Parts SparseJacobians::of(const Expr& x) {
  Parts parts;
  int64_t total = 0;
  for (const auto& [factor, core, picks] : routes_.of(x)) {
    for (const auto& inner : factor.is_zero() ? Parts() : of_core(core)) {
      require_room(total += inner.size_when_picked(picks));
      const auto own = picks.empty() ? inner : inner.picked(program_, picks);
      if (!own.columns.empty()) parts.push_back(own.times(program_, factor));
    }
  }
  return parts;
}

/// Each of the operand's vectors, as a token is, has a dense block for the sources that it sees.
SparseJacobians::Parts SparseJacobians::through_product(const Node& core, const Parts& operand) {
  const auto* matrix = core.operands[1];
  const auto [entries, columns, sources] = merged(program_, operand);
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
  return cores_[core] = summed(program_, parts, *targets);
}

Expr SparseJacobians::orthonormal_gram(const Parts& first, const Parts& second, bool same, int64_t width) {
  auto total = number(0, width);
  for (size_t k = 0; k < second.size(); ++k) {
    for (size_t i = 0; i < (same ? k + 1 : first.size()); ++i) {
      const auto both = first[i].times(program_, second[k]);
      if (!both.columns.empty())
        total = program_.add(total,
                             (same && i < k ? 2 : 1) * program_.scatter(both.entries, both.columns, width));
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
  const auto entries_of = second.entries_by_column(width);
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
    return gram_after_filters(merged(program_, first), merged(program_, second), a == b, a.width);
  } catch (const TooDense&) {
    return std::nullopt;
  }
}

}  // namespace harmonium::detail

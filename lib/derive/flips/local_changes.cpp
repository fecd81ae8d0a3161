#include "derive/flips/local_changes.hpp"

#include "ir/op.hpp"
#include "ir/ops/arithmetic.hpp"
#include "ir/parameters.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {

const std::optional<SparseParts>& LocalChanges::of(const Node* node) {
  if (const auto known = known_.find(node); known != known_.end()) return known->second;
  const bool affine = Expr(node).depends_on(v_.node->inputs) && beyond_degree(node, v_, 1) == nullptr;
  auto parts = affine && states_ > 1 ? std::nullopt : find(*node);
  if (affine && !parts) parts = of_affine(*node);
  if (parts && parts->size() > most_sparse_parts) parts = {merged(program_, *parts)};
  return known_[node] = std::move(parts);
}

bool LocalChanges::is_local(const Node* node) {
  const auto& parts = of(node);
  if (!parts) return false;
  int64_t entries = 0;
  for (const auto& part : *parts) entries += part.entries.width;
  constexpr int64_t most_units = 128;  // for each column
  return entries <= states_ * node->width ||
         (entries * threshold(Threshold::pairs_for_each_local_change) <= node->width * delta_.width &&
          entries <= most_units * states_ * node->width);
}

std::optional<SparseParts> LocalChanges::find(const Node& node) {
  if (&node == v_.node)
    return SparseParts{{delta_, index_range(offset_, delta_.width), index_range(0, delta_.width)}};
  if (!Expr(&node).depends_on(v_.node->inputs)) return SparseParts();
  if (!std::ranges::all_of(node.operands, [&](const Node* x) { return is_local(x); })) return std::nullopt;
  if (std::ranges::all_of(node.operands, [&](const Node* x) { return of(x).value().empty(); }))
    return SparseParts();
  program_.set_origin(node.origin);
  SparseParts parts;
  if (const auto* map = node.as<Linear>()) {
    const auto& operand = of(node.operands[0]).value();
    if (map->picks() == nullptr)
      return map->targets() != nullptr ? std::optional(summed(program_, operand, *map->targets()))
                                       : std::nullopt;
    constexpr int64_t most_entries = 1 << 23;
    const bool spreads = node.width > 2 * node.operands[0]->width;
    for (const auto& part : spreads ? SparseParts{merged(program_, operand)} : operand) {
      const auto size = part.size_when_picked(*map->picks());
      if (size > std::max(most_entries, node.width)) return std::nullopt;
      if (size > 0) parts.push_back(part.picked(program_, *map->picks()));
    }
    return parts;
  }
  const auto* function = node.as<Pointwise>();
  if (function == nullptr) return std::nullopt;
  using enum kernels::Opcode;
  const auto instruction = function->instruction();
  const bool is_bilinear =
      instruction && !function->flat() && std::set{add, multiply, scale, shift}.contains(instruction->code);
  if (!is_bilinear) return of_function(node);
  if (is_product(node)) parts = of_product(node);
  for (size_t k = 0; k < node.operands.size(); ++k) {
    for (const auto& part : of(node.operands[k]).value())
      parts.push_back(part.times(program_, function->partial(program_, node, k)));
  }
  return parts;
}

/// From the Jacobian along colours, as for a convolution. A one-hot unit gains the slope of its new state,
/// and loses that of its present one.
std::optional<SparseParts> LocalChanges::of_affine(const Node& node) {
  if (offset_ % states_ != 0 || v_.width % states_ != 0) return std::nullopt;
  const auto sets = reach_.of({&node});
  const auto colouring = reach_.colouring(sets);
  constexpr int64_t most_entries = 1 << 21;
  if (colouring.plain() || colouring.count * states_ * node.width > most_entries) return std::nullopt;
  SparseEntries found;
  Index places, pairs;
  for (int64_t place = 0; const auto unit : index_from(reach_.owners(colouring, sets))) {
    const auto colour = place / node.width, column = place++ % node.width, first = unit * states_ - offset_;
    for (int64_t state = 0; state < states_ && first >= 0 && first < delta_.width; ++state) {
      pairs.push_back(std::ssize(places) / states_);
      places.push_back((colour * states_ + state) * node.width + column);
      found.columns.push_back(column);
      found.sources.push_back(first + state);
    }
  }
  Colouring by_state{Index(v_.width), colouring.count * states_};
  for (int64_t i = 0; i < v_.width; ++i)
    by_state.colour_of[i] = colouring.colour_of[i / states_] * states_ + i % states_;
  const auto matrix = jacobians_.along(by_state, &node);
  if (places.empty() || matrix.is_zero()) return SparseParts();
  const auto slopes = program_.gather(
      reshaped(program_, program_.repeat(matrix, false, by_state.count), 1, by_state.count * node.width),
      places);
  const auto x = states_ == 1 ? delta_ : program_.gather(v_, index_range(offset_, delta_.width));
  found.entries = program_.multiply(program_.gather(x, found.sources), slopes);
  if (states_ > 1)
    found.entries = program_.add(
        slopes, -1 * program_.gather(program_.scatter(found.entries, pairs, pairs.back() + 1), pairs));
  return SparseParts{found};
}

/// The last term of Δ(ab) = Δa·b + a·Δb + Δa·Δb, where one unit moves both factors.
SparseParts LocalChanges::of_product(const Node& node) {
  SparseParts parts;
  for (const auto& right : of(node.operands[1]).value()) {
    for (const auto& left : of(node.operands[0]).value()) {
      if (auto both = left.times(program_, right); !both.columns.empty()) parts.push_back(std::move(both));
    }
  }
  return parts;
}

/// f(x + Δx) − f(x), for each pair that any operand has.
SparseParts LocalChanges::of_function(const Node& node) {
  std::vector<Expr> operands;
  SparseEntries whole;
  for (const auto* moved : node.operands) {
    SparseParts all;
    for (const auto* operand : node.operands) {
      for (const auto& [entries, columns, sources] : of(operand).value())
        all.push_back({(operand == moved ? 1 : 0) * entries, columns, sources});
    }
    whole = merged(program_, all);
    operands.push_back(program_.add(program_.gather(expr_of(moved), whole.columns), whole.entries));
  }
  const auto after = node.op->rebuild(program_, node, operands);
  return {{program_.add(after, -1 * program_.gather(&node, whole.columns)), whole.columns, whole.sources}};
}

}  // namespace harmonium::detail

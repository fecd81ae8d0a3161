#include "compile/indexed_sums.hpp"

#include "compile/indexed_products.hpp"
#include "ir/op.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

using kernels::Opcode;

/// Each operand is copied into a tile, whatever the number of rows.
constexpr int64_t widest_operand = 1 << 18;

/// The number in the node's instruction, if it has that opcode and passes derivatives on.
std::optional<double> is(const Node* node, Opcode code) {
  const auto instruction = node->op->instruction();
  return instruction && instruction->code == code && !node->op->flat() ? std::optional(instruction->c)
                                                                       : std::nullopt;
}

/// Whether the node has rows, and only repeats or reorders columns.
bool is_gathered(const Node* node) {
  const auto* picks = picks_of(*node);
  return picks != nullptr && node->has_rows() && node->operands[0]->width <= node->width &&
         std::ranges::min(*picks) >= 0;
}

/// One product, as constant · Π gathered · whole. The last is whatever has rows and must be stored in full.
class Product {
 public:
  Product(Program& program, const Node* node)
      : constant(number(1, node->width)), whole(number(1, node->width)), program_(program) {
    take(node, 0);
  }

  Expr constant;
  std::vector<IndexedFactor> gathered;
  Expr whole;

 private:
  void take(const Node* node, int depth) {
    constexpr int deepest = 6;
    const auto& x = node->operands;
    if (!node->has_rows()) {
      constant = program_.multiply(constant, expr_of(node));
    } else if (is_gathered(node)) {
      take_gathered(x[0], *picks_of(*node));
    } else if (const auto scale = is(node, Opcode::scale)) {
      constant = *scale * constant;
      take(x[0], depth);
    } else if (depth < deepest && (is(node, Opcode::multiply) || is(node, Opcode::power) == 2)) {
      const auto before = std::tuple(constant, gathered, whole);
      const auto count = gathered_count_;
      take(x.front(), depth + 1);
      take(x.back(), depth + 1);
      if (gathered_count_ > count) return;
      // The node may be there already.
      std::tie(constant, gathered, whole) = before;
      whole = program_.multiply(whole, node);
    } else if (const auto shift = is(node, Opcode::shift); shift && is_gathered(x[0])) {
      const auto* source = x[0]->operands[0];
      take_gathered(program_.add(source, number(*shift, source->width)).node, *picks_of(*x[0]));
    } else if (const auto c = is(node, Opcode::add); c && is_offset(x[1]) && is_gathered(x[0])) {
      take_shifted(x[0], *c * expr_of(x[1]));
    } else if (c && is_offset(x[0]) && is_gathered(x[1]) && std::abs(*c) > 1e-6) {
      constant = *c * constant;
      take_shifted(x[1], 1 / *c * expr_of(x[0]));
    } else {
      whole = program_.multiply(whole, node);
    }
  }

  static bool is_offset(const Node* node) { return !node->has_rows() && node->height == 1; }

  void take_gathered(const Node* source, const Index& index) {
    ++gathered_count_;
    for (auto& factor : gathered) {
      if (factor.offset != nullptr || factor.value->width != source->width || factor.index != index) continue;
      factor.value = program_.multiply(factor.value, source).node;
      return;
    }
    gathered.push_back({source, index});
  }

  void take_shifted(const Node* node, const Expr& offset) {
    ++gathered_count_;
    gathered.push_back({node->operands[0], *picks_of(*node), program_.materialise(offset)});
  }

  Program& program_;
  int gathered_count_ = 0;
};

class Fuser {
 public:
  Fuser(Program& program, const Node& sum, Index targets)
      : program_(program), sum_(sum), targets_(std::move(targets)) {}

  /// The sum of these terms, if some of them gain.
  std::optional<Expr> operator()(const Node* terms, int depth = 0) {
    if (terms->height != sum_.operands[0]->height || !terms->has_rows()) return std::nullopt;
    if (const auto fused = of_product(terms)) return fused;
    constexpr int deepest = 4;
    const auto c = is(terms, Opcode::add);
    if (!c || depth == deepest) return std::nullopt;
    const auto a = (*this)(terms->operands[0], depth + 1), b = (*this)(terms->operands[1], depth + 1);
    if (!a || !b) return std::nullopt;
    return program_.add(*a, *c * *b);
  }

 private:
  std::optional<Expr> of_product(const Node* terms) {
    const Product product(program_, terms);
    auto factors = product.gathered;
    // A sum that a fused region can take is left there, if the region has to run over all the terms anyway.
    if (factors.empty() || (product.whole.node != nullptr && sum_.op->role(sum_) == OpRole::sum))
      return std::nullopt;
    std::vector rest{product.whole.unscaled(), product.constant.unscaled()};
    if (factors.size() + 2 > most_indexed_factors && rest[0].node != nullptr)
      rest = {program_.multiply(rest[0], rest[1])};
    for (const auto& x : rest) {
      if (x.node != nullptr) factors.push_back({x.node, index_range(0, x.width)});
    }
    const auto is_too_wide = [](const IndexedFactor& x) {
      return x.value->has_rows() && x.value->width > widest_operand;
    };
    if (factors.size() > most_indexed_factors || std::ranges::any_of(factors, is_too_wide))
      return std::nullopt;
    return product.constant.scale * product.whole.scale * indexed_products(program_, factors, targets_, sum_);
  }

  Program& program_;
  const Node& sum_;
  Index targets_;
};

}  // namespace

std::optional<Expr> as_indexed_sum(Program& program, const Node& sum) {
  if (!sum.has_rows() || sum.operands.empty() ||
      sum.operands[0]->width < threshold(Threshold::least_indexed_terms))
    return std::nullopt;
  const auto* map = sum.as<Linear>();
  if (map != nullptr && map->targets() != nullptr) {
    const auto* terms = sum.operands[0];
    const auto& targets = *map->targets();
    const auto fused = Fuser(program, sum, targets)(terms);
    if (fused || map->picks() != nullptr || terms->width > widest_operand || has_long_runs(targets))
      return fused;
    return indexed_products(program, {{terms, index_range(0, terms->width)}}, targets, sum);
  }
  if (sum.op->role(sum) == OpRole::sum)
    return Fuser(program, sum, index_range(0, sum.width))(sum.operands[0]);
  return std::nullopt;
}

}  // namespace harmonium::detail

#include "ir/ops/joins.hpp"

#include <fmt/format.h>
#include "ir/evaluate.hpp"
#include "ir/op.hpp"

namespace harmonium::detail {
namespace {

struct Join : Op {
  std::vector<uint64_t> settings() const override {
    std::vector<uint64_t> all(starts.begin(), starts.end());
    for (const auto scale : scales) all.push_back(setting_of(scale));
    return all;
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    auto whole = at::zeros(shape_of(node, evaluator.row_count()), evaluator.options());
    for (size_t k = 0; const auto& part : evaluator.operands(node)) {
      whole.narrow(-1, starts[k], part.size(-1)).add_(part, scales[k]);
      ++k;
    }
    return whole;
  }
  std::optional<Expr> vjp(Program& program, const Node& node, size_t k, const Expr& adjoint) const override {
    return scales[k] * program.gather(adjoint, index_range(starts[k], node.operands[k]->width));
  }
  Index starts;
  std::vector<double> scales;
};

struct Reshape : Op {
  Formula formula(const Node& node, Algebra& /*algebra*/, const Formulas& x) const override {
    const auto python =
        node.height == 1 ? "$0.reshape(-1)" : fmt::format("$0.reshape({}, {})", node.height, node.width);
    return whole_of("reshape", x, python, node.height, node.width);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return evaluator.value(node.operands[0]).reshape(shape_of(node, evaluator.row_count()));
  }
  Effort effort(const Node& /*node*/) const override { return {}; }
  std::optional<Expr> vjp(Program& program, const Node& node, size_t /*k*/,
                          const Expr& adjoint) const override {
    return with_height(program, adjoint, node.operands[0]->height);
  }
};

}  // namespace

Expr joined(Program& program, const std::vector<Expr>& parts, const Index& starts, int64_t width) {
  const auto op = std::make_shared<Join>();
  op->starts = starts;
  std::vector<const Node*> operands;
  for (const auto& part : parts) {
    op->scales.push_back(part.scale);
    operands.push_back(program.materialise(part.unscaled()));
  }
  return program.make(op, operands, width);
}

std::optional<Expr> joined(Program& program, const Node* a, double c, const Node* b) {
  std::vector<Expr> parts;
  Index starts;
  for (const auto& [scale, node] : {std::pair(1.0, a), std::pair(c, b)}) {
    const auto* map = node->as<Linear>();
    if (const auto* join = node->as<Join>()) {
      for (size_t k = 0; k < node->operands.size(); ++k)
        parts.push_back(scale * join->scales[k] * Expr(node->operands[k]));
      starts.insert(starts.end(), join->starts.begin(), join->starts.end());
    } else if (map != nullptr && map->targets() != nullptr && is_range(*map->targets()) &&
               2 * node->operands[0]->width <= node->width) {
      parts.push_back(scale * Expr(node->operands[0]));
      starts.push_back(map->targets()->front());
    } else {
      return std::nullopt;
    }
  }
  return joined(program, parts, starts, a->width);
}

Expr with_height(Program& program, const Expr& x, int64_t height) {
  const auto width = x.height() * x.width / height;
  if (x.node == nullptr || height == x.height()) return {x.scale, x.node, width};
  return x.scale * Expr(program.make(std::make_shared<Reshape>(), {x.node}, width, height));
}

}  // namespace harmonium::detail

#include "ir/ops/opaque.hpp"

#include "ir/evaluate.hpp"
#include "ir/op.hpp"

namespace harmonium::detail {
namespace {

struct OpaqueCall : Op {
  explicit OpaqueCall(Opaque described) : function(std::move(described)) {}
  std::vector<uint64_t> settings() const override { return {setting_of(this)}; }
  Formula formula(const Node& node, Algebra& /*algebra*/, const Formulas& x) const override {
    if (function.formula) return function.formula(x);
    if (function.python.empty()) throw Obstacle(function.name + " is not one whose formulas are known");
    return function.entrywise ? function_of(function.name, x, function.python)
                              : whole_of(function.name, x, function.python, node.height, node.width);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.operands(node);
    const auto result = function.draw ? function.draw(x, *evaluator.generator) : function.value(x);
    return (flat() ? result.detach() : result).expand(shape_of(node, evaluator.row_count()));
  }
  Effort effort(const Node& node) const override { return {Op::effort(node).numbers, 1, function.products}; }
  bool flat() const override { return function.flat; }
  std::optional<double> low_state() const override { return function.low; }
  Opaque function;
};

/// It is printed as `appearance`, under its label if it has one.
struct Alias : Pointwise {
  Alias(const Expr& look, Label name, std::string python)
      : appearance(look), label(std::move(name)), variable(std::move(python)) {}
  std::vector<uint64_t> settings() const override { return {setting_of(this)}; }
  std::vector<Expr> shown(const Node& /*node*/) const override { return {appearance}; }
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return variable.empty() ? x[0] : named(x[0], label, variable);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return evaluator.value(node.operands[0]);
  }
  OpRole role(const Node& /*node*/) const override { return OpRole::alias; }
  Effort effort(const Node& /*node*/) const override { return {0, 0}; }
  Expr partial(Program& /*program*/, const Node& node, size_t /*k*/) const override {
    return number(1, node.width);
  }
  Expr appearance;
  Label label;
  std::string variable;
};

}  // namespace

Expr opaque(Program& program, Opaque function, const std::vector<Expr>& operands, int64_t width,
            int64_t height) {
  std::vector<const Node*> nodes;
  for (const auto& x : operands) nodes.push_back(program.materialise(x));
  const auto outer = program.set_origin(function.name);
  const auto* node = program.make(std::make_shared<OpaqueCall>(std::move(function)), nodes, width, height);
  program.set_origin(outer);
  return node;
}

Expr labelled(Program& program, const Expr& x, const Label& label, const std::string& variable) {
  return program.make(std::make_shared<Alias>(x, label, variable), {program.materialise(x)}, x.width);
}

Expr shown_as(Program& program, const Expr& x, const Expr& appearance) {
  return program.make(std::make_shared<Alias>(appearance, Label(), ""), {program.materialise(x)}, x.width);
}

}  // namespace harmonium::detail

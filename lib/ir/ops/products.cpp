// Products of matrices and vectors.
#include "ir/ops/arithmetic.hpp"
#include "ir/ops/project.hpp"
#include "ir/ops/table.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// x @ M, for each of the vectors that lie one after another in a row of x.
struct Projection : Linear {
  static int64_t vectors(const Node& node) { return node.width / node.operands[1]->width; }

  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return matmul(x[0], x[1]);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.value(node.operands[0]), matrix = evaluator.value(node.operands[1]);
    if (vectors(node) > 1) return x.unflatten(-1, {vectors(node), -1}).matmul(matrix).flatten(-2);
    const auto low = node.operands[0]->op->low_state();
    return low ? project_states(x, *low, matrix) : x.matmul(matrix);
  }
  OpRole role(const Node& /*node*/) const override { return OpRole::product; }
  std::optional<Expr> vjp(Program& program, const Node& node, size_t k, const Expr& adjoint) const override {
    return k == 0 ? pull_back(program, node, k, adjoint)
                  : program.outer(node.operands[0], adjoint, node.operands[1]->height);
  }
  Effort effort(const Node& node) const override {
    const auto* matrix = node.operands[1];
    const bool notable = (node.inputs != 0 || node.height > 1) && matrix->width > 1 && matrix->height > 1;
    return {Op::effort(node).numbers, 1, static_cast<double>(node.width * matrix->height),
            notable ? "matrix product" : nullptr};
  }
  Expr apply(Program& program, const Node& node, const Expr& x) const override {
    return program.project(x, node.operands[1]);
  }
  Expr apply_transposed(Program& program, const Node& node, const Expr& y) const override {
    return program.project(y, program.transpose(node.operands[1]));
  }
  std::optional<Expr> apply_squared(Program& program, const Node& node, const Node& other,
                                    const Expr& x) const override {
    if (other.as<Projection>() == nullptr || other.width != node.width || vectors(other) != vectors(node))
      return std::nullopt;
    return program.project(x, program.multiply(node.operands[1], other.operands[1]));
  }
  std::optional<Expr> matrix(Program& /*program*/, const Node& node) const override {
    return vectors(node) == 1 ? std::optional<Expr>(node.operands[1]) : std::nullopt;
  }
  std::optional<Links> links(const Node& node) const override {
    const auto* matrix = node.operands[1];
    Links links;
    for (int64_t vector = 0; vector < vectors(node); ++vector) {
      links.groups.push_back(index_range(vector * matrix->height, matrix->height));
      links.group_of.insert(links.group_of.end(), matrix->width, vector);
    }
    return links;
  }
};

struct Outer : Op {
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.value(node.operands[0]).reshape({-1, node.height}).t();
    const auto y = evaluator.value(node.operands[1]).reshape({-1, node.width});
    const auto low = node.operands[0]->op->low_state();
    return low ? project_states(x, *low, y) : x.mm(y);
  }
  OpRole role(const Node& /*node*/) const override { return OpRole::outer; }
  uint64_t inputs(uint64_t /*of_operands*/) const override { return 0; }
};

std::optional<Expr> product_of_matrices(ParameterExpressions& parameters, const Step& operation) {
  const auto a = parameters.matrix(operation.inputs[0].front()),
             b = parameters.matrix(operation.inputs[1].front());
  if (!a || !b || a->node == nullptr || b->node == nullptr) return std::nullopt;
  const bool vector = parameters.record.values[operation.inputs[1].front()].shape.size() == 1;
  return parameters.program.project(*a, vector ? parameters.program.transpose(*b) : *b);
}

/// The matrix product of the arguments at `first` and `first + 1`; empty if it is too large to write out.
std::optional<Placed> matrix_product(Lowering& lowering, size_t first) {
  auto& program = lowering.program;
  auto& placement = lowering.placement;
  auto a = lowering.argument(first);
  auto b = lowering.argument(first + 1);
  const bool vector = b.positions.dim() == 1;
  if (vector) b.positions = b.positions.unsqueeze(1);
  const auto is_projection = [&](const Placed& x, const Placed& matrix) {
    return x.per_row && !matrix.per_row &&
           matrix.expr.width == matrix.positions.size(-2) * matrix.positions.size(-1) &&
           (matrix.positions.dim() == 2 || matrix.positions.size(0) == 1 || matrix.positions.stride(0) == 0);
  };
  const auto matrix_at = [&](size_t position, const Placed& x) {
    return lowering.parameters.constant(lowering.operation().inputs[position].front(), x.positions.size(-2),
                                        x.positions.size(-1));
  };

  Placed result;
  if (is_projection(a, b)) {
    result = placement.project(a, matrix_at(first + 1, b));
  } else if (is_projection(b, a)) {
    result = placement.project(b.with_positions(b.positions.mT()), program.transpose(matrix_at(first, a)));
    result.positions = result.positions.mT();
  } else {
    // With a constant, as for a matrix in each component of a mixture, the Jacobian has no rows to pay for.
    const auto most_products =
        threshold(Threshold::most_written_products) * (a.per_row && b.per_row ? 1 : 16);
    if (a.positions.numel() * b.positions.size(-1) > most_products * placement.rows() ||
        (!a.per_row && !b.per_row))
      return std::nullopt;
    const auto products = placement.pointwise(
        {a.with_positions(a.positions.unsqueeze(-1)), b.with_positions(b.positions.unsqueeze(-3))},
        [&](const auto& x) { return program.multiply(x[0], x[1]); });
    result = placement.sum(products, {-2}, false);
  }
  return vector ? result.with_positions(result.positions.squeeze(1)) : result;
}

Results lower_product(Lowering& lowering) {
  const auto product = matrix_product(lowering, 0);
  return product ? Results{*product} : Results();
}

Results lower_added_product(Lowering& lowering) {
  const auto product = matrix_product(lowering, 1);
  if (!product) return {};
  const double beta = lowering.operation().number("beta").value_or(1);
  const double alpha = lowering.operation().number("alpha").value_or(1);
  return {lowering.placement.pointwise({lowering.argument(0), *product}, [&](const auto& x) {
    return lowering.program.add(beta * x[0], alpha * x[1]);
  })};
}

/// (a × b)ᵢ = aᵢ₊₁bᵢ₊₂ − aᵢ₊₂bᵢ₊₁
Results lower_cross(Lowering& lowering) {
  const auto axis = lowering.operation().named("dim").toInt();
  std::vector<Placed> turned;
  for (const size_t k : {0, 1}) {
    const auto x = lowering.argument(k);
    for (const auto steps : {-1, -2}) turned.push_back(x.with_positions(x.positions.roll(steps, axis)));
  }
  return {lowering.placement.pointwise(turned, [&program = lowering.program](const auto& x) {
    return program.add(program.multiply(x[0], x[3]), -1 * program.multiply(x[1], x[2]));
  })};
}

}  // namespace

void add_products(RuleTable& table) {
  table.add("bmm", {.form = Form::product, .lower = lower_product});
  table.add("mm mv", {.form = Form::product, .lower = lower_product, .on_matrices = product_of_matrices});
  table.add("addmm addmv baddbmm _sparse_addmm", {.form = Form::product, .lower = lower_added_product});
  table.add("addr dot vdot", {Form::product});
  table.add("linalg_cross", {.form = Form::mix, .lower = lower_cross});
}

Expr Program::outer(const Expr& x, const Expr& y, int64_t height) {
  return x.scale * y.scale *
         Expr(make(std::make_shared<Outer>(), {x.node, y.node}, y.width * height / x.width, height));
}

Expr Program::project(const Expr& x, const Expr& matrix) {
  if (matrix.is_zero()) return number(0, matrix.width);
  const auto vectors = x.width / matrix.height(), width = vectors * matrix.width;
  if (x.is_zero()) return number(0, width);
  const double scale = x.scale * matrix.scale;
  const auto* rows = materialise(x.unscaled());
  if (vectors == 1 && is_identity(*rows)) return x.scale * matrix;
  // With a factor of the whole row taken out, softmax(u) @ M shares its product with exp(u) @ M.
  for (size_t k = 0; is_product(*rows) && k < 2; ++k) {
    const auto* factor = rows->operands[k];
    if (picks_of(*factor) == nullptr || factor->operands[0]->width > 1 || factor->height > 1 ||
        std::ranges::min(*picks_of(*factor)) < 0)
      continue;
    return x.scale *
           multiply(project(rows->operands[1 - k], matrix), gather(factor->operands[0], Index(width, 0)));
  }
  return scale * Expr(make(std::make_shared<Projection>(), {rows, materialise(matrix.unscaled())}, width,
                           rows->height));
}

}  // namespace harmonium::detail

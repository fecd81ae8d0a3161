// Operations that move entries about, or add them up at given places.

#include "capture/inspect.hpp"
#include "capture/rearrange.hpp"
#include "ir/ops/table.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

struct Selecting : Linear {
  explicit Selecting(std::shared_ptr<const Selection> chosen) : selection(std::move(chosen)) {}
  std::vector<uint64_t> settings() const override { return {setting_of(selection.get())}; }
  Effort effort(const Node& node) const override {
    return {Op::effort(node).numbers * (selection->strided() ? 0.8 : 1.2), Op::effort(node).calls};
  }
  std::optional<Expr> vjp(Program& program, const Node& node, size_t k, const Expr& adjoint) const override {
    return pull_back(program, node, k, adjoint);
  }
  std::shared_ptr<const Selection> selection;
};

struct Gather : Selecting {
  using Selecting::Selecting;
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return gathered(x[0], selection->index());
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return selection->gather(evaluator.value(node.operands[0]));
  }
  Expr apply(Program& program, const Node& /*node*/, const Expr& x) const override {
    return program.gather(x, selection->index());
  }
  Expr apply_transposed(Program& program, const Node& /*node*/, const Expr& y) const override {
    return program.scatter(y, selection->index(), selection->width());
  }
  const Index* picks() const override { return &selection->index(); }
  OpRole role(const Node& /*node*/) const override {
    return selection->width() == 1        ? OpRole::repeat
           : is_range(selection->index()) ? OpRole::slice
                                          : OpRole::call;
  }
};

class Scatter : public Selecting {
 public:
  explicit Scatter(std::shared_ptr<const Selection> chosen) : Selecting(std::move(chosen)) {
    if (!selection->injective()) return;
    picks_.assign(selection->width(), -1);
    for (int64_t j = 0; j < selection->size(); ++j) picks_[selection->index()[j]] = j;
  }
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return scattered(x[0], selection->index(), selection->width());
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.value(node.operands[0]);
    return node.width == 1 ? x.sum(-1, true) : selection->scatter(x);
  }
  OpRole role(const Node& node) const override { return node.width == 1 ? OpRole::sum : OpRole::call; }
  Expr apply(Program& program, const Node& /*node*/, const Expr& x) const override {
    return program.scatter(x, selection->index(), selection->width());
  }
  Expr apply_transposed(Program& program, const Node& /*node*/, const Expr& y) const override {
    return program.gather(y, selection->index());
  }
  std::optional<Expr> apply_squared(Program& program, const Node& node, const Node& other,
                                    const Expr& x) const override {
    const auto* twin = other.as<Scatter>();
    if (twin == nullptr || twin->selection != selection) return std::nullopt;
    return apply(program, node, x);
  }
  std::optional<Expr> matrix(Program& program, const Node& node) const override {
    if (selection->size() * node.width > threshold(Threshold::largest_scatter_matrix)) return std::nullopt;
    return program.transpose(program.indicator(selection->index(), node.width));
  }
  std::optional<Links> links(const Node& /*node*/) const override { return links_of_groups(*selection); }
  const Index* targets() const override { return &selection->index(); }
  const Index* picks() const override { return picks_.empty() ? nullptr : &picks_; }

 private:
  Index picks_;
};

struct Transpose : Op {
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return transposed(x[0]);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.value(node.operands[0]);
    if (node.inputs == 0) return x.t();
    return node.width == 1 ? x.unsqueeze(2) : node.height == 1 ? x.squeeze(2) : x.mT();
  }
  Effort effort(const Node& /*node*/) const override { return {0, 0}; }
  OpRole role(const Node& /*node*/) const override { return OpRole::transpose; }
  std::optional<Expr> vjp(Program& program, const Node& /*node*/, size_t /*k*/,
                          const Expr& adjoint) const override {
    return program.transpose(adjoint);
  }
};

struct Diagonal : Op {
  Formula formula(const Node& node, Algebra& algebra, const Formulas& x) const override {
    return algebra.make({Symbolic::Op::diagonal, {false, 1, node.width}, {x[0].form}});
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return evaluator.value(node.operands[0]).diagonal().unsqueeze(0);
  }
};

/// A sum along the height, or else along the rows.
struct Fold : Op {
  explicit Fold(bool along_rows) : rows(along_rows) {}
  std::vector<uint64_t> settings() const override { return {static_cast<uint64_t>(rows)}; }
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return folded(x[0]);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return evaluator.value(node.operands[0])
        .sum(rows ? 0 : -2)
        .reshape(shape_of(node, evaluator.row_count()));
  }
  OpRole role(const Node& /*node*/) const override { return OpRole::sum; }
  uint64_t inputs(uint64_t of_operands) const override { return rows ? 0 : of_operands; }
  Effort effort(const Node& node) const override {
    return {static_cast<double>(node.width * node.operands[0]->height), Op::effort(node).calls};
  }
  std::optional<Expr> vjp(Program& program, const Node& node, size_t /*k*/,
                          const Expr& adjoint) const override {
    return program.repeat(adjoint, rows, node.operands[0]->height);
  }
  bool rows;
};

/// Along the height, and perhaps along the rows.
struct Repeat : Op {
  explicit Repeat(bool along_rows) : rows(along_rows) {}
  std::vector<uint64_t> settings() const override { return {static_cast<uint64_t>(rows)}; }
  Formula formula(const Node& node, Algebra& /*algebra*/, const Formulas& x) const override {
    return spread(x[0], node.height, node.width);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return evaluator.operands(node).front().expand(shape_of(node, evaluator.row_count()));
  }
  OpRole role(const Node& /*node*/) const override { return OpRole::repeat; }
  uint64_t inputs(uint64_t of_operands) const override {
    return rows ? of_operands | other_rows : of_operands;
  }
  std::optional<Expr> vjp(Program& /*program*/, const Node& /*node*/, size_t /*k*/,
                          const Expr& adjoint) const override {
    return adjoint;
  }
  bool rows;
};

struct Detach : Pointwise {
  std::optional<kernels::Instruction> instruction() const override { return {{kernels::Opcode::scale, 1}}; }
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return function_of("detach", x, "$0.detach()");
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    return evaluator.value(node.operands[0]).detach();
  }
  Expr rebuild(Program& program, const Node& node, const std::vector<Expr>& x) const override {
    return x[0].node == nullptr ? x[0] : Op::rebuild(program, node, x);
  }
  bool flat() const override { return true; }
  Expr partial(Program& /*program*/, const Node& node, size_t /*k*/) const override {
    return number(0, node.width);
  }
};

/// The places of the entries that are not −1, and those entries.
std::pair<Index, Index> without_gaps(const Index& index) {
  std::pair<Index, Index> kept;
  for (int64_t j = 0; j < std::ssize(index); ++j) {
    if (index[j] < 0) continue;
    kept.first.push_back(j);
    kept.second.push_back(index[j]);
  }
  return kept;
}

Results lower_view(Lowering& lowering) {
  const auto x = lowering.argument(0);
  auto stack = lowering.operation().arguments;
  stack.front() = x.positions;
  lowering.handle().callBoxed(stack);
  Results results;
  for (const auto& moved :
       stack.front().isTensor() ? std::vector{stack.front().toTensor()} : stack.front().toTensorVector())
    results.push_back(x.with_positions(moved));
  return results;
}

Results lower_reshape(Lowering& lowering) {
  const auto x = lowering.argument(0);
  if (lowering.operation().name == "view" && lowering.operation().arguments[1].isInt())
    throw Obstacle("changes the type of the values");
  return {x.with_positions(x.positions.reshape(lowering.output().shape))};
}

std::optional<Expr> diagonal_of_matrix(ParameterExpressions& parameters, const Step& operation) {
  const auto matrix = parameters.matrix(operation.inputs[0].front());
  if (!matrix || matrix->height() != matrix->width || operation.number("offset") != 0) return std::nullopt;
  return parameters.program.diagonal(*matrix);
}

Results lower_overwrite(Lowering& lowering) {
  const auto x = lowering.argument(1);
  return {x.with_positions(x.positions.expand(lowering.output().shape))};
}

Results lower_detach(Lowering& lowering) {
  const auto x = lowering.argument(0);
  return {{lowering.program.detach(x.expr), x.positions}};
}

/// The operation as `rearrange.hpp` takes it; empty if one of its indices can change.
std::optional<Rearranged> with_fixed_indices(const Lowering& lowering) {
  const auto& operation = lowering.operation();
  const auto index = [&lowering](size_t id) { return lowering.index(id); };
  for (size_t position = 0; position < operation.inputs.size(); ++position) {
    for (const auto id : operation.inputs[position]) {
      if (is_index(operation, position) && !index(id).defined()) return std::nullopt;
    }
  }
  return Rearranged{lowering.record, operation, operation.outputs.front(), index};
}

Results lower_move(Lowering& lowering) {
  const auto step = with_fixed_indices(lowering);
  const auto moved = step ? sources_of_move(*step) : std::nullopt;
  if (!moved) return {};
  std::vector<Placed> parts;
  for (const auto id : moved->parts) parts.push_back(lowering.value(id));
  return {
      lowering.placement.assemble(parts, moved->sources, lowering.operation().number("value").value_or(0))};
}

Results lower_accumulation(Lowering& lowering) {
  const auto step = with_fixed_indices(lowering);
  if (!step) return {};
  const auto [added, targets] = targets_of_accumulation(*step);
  auto x = lowering.value(added);
  const auto base = lowering.argument(0);
  if (!base.per_row || !x.per_row || x.positions.sizes() != targets.sizes()) return {};
  x.expr = lowering.operation().number("alpha").value_or(1) * x.expr;
  return {lowering.placement.accumulate(base, x, targets)};
}

/// Each entry is that of the last value that was put in its place. The others may be unknown, as after
/// `empty`.
Results lower_reread(Lowering& lowering) {
  const auto moved =
      sources_of_view({lowering.record, lowering.operation(), lowering.operation().outputs.front(), {}});
  if (!moved) throw Obstacle("follows a write through a view of another type");
  std::vector<Placed> parts;
  for (int64_t first = 2; const auto id : moved->parts) {
    const auto& value = lowering.record.values[id];
    const auto count = c10::multiply_integers(value.shape);
    const bool is_read = (moved->sources.ge(first) & moved->sources.lt(first + count)).any().item<bool>();
    parts.push_back(is_read ? lowering.value(id)
                            : Placed{number(0, 1), torch::zeros(value.shape, torch::kLong), false});
    first += count;
  }
  return {lowering.placement.assemble(parts, moved->sources.contiguous(), 0)};
}

Results refuse_storage(Lowering& /*lowering*/) { throw Obstacle("depends on how a tensor is stored"); }

}  // namespace

void add_rearrangements(RuleTable& table) {
  table.add(
      "alias expand lift_fresh permute select slice split split_with_sizes squeeze t transpose "
      "unbind unfold unsafe_split unsafe_split_with_sizes unsqueeze",
      {.form = Form::view, .lower = lower_view});
  table.add("diagonal", {.form = Form::view, .lower = lower_view, .on_matrices = diagonal_of_matrix});
  table.add("view _reshape_alias _unsafe_view", {.form = Form::view, .lower = lower_reshape});
  table.add("as_strided", {.form = Form::view, .lower = refuse_storage});
  table.add("reread", {.form = Form::view, .lower = lower_reread});
  table.add("detach", {.form = Form::view, .lower = lower_detach});
  table.add("clone lift_fresh_copy _to_copy", {.form = Form::copy, .lower = lower_reshape});
  table.add("copy fill", {.form = Form::copy, .lower = lower_overwrite});
  table.add(
      "block_diag cat channel_shuffle constant_pad_nd diag_embed diagonal_copy diagonal_scatter embedding "
      "flip gather im2col index index_copy index_fill index_put index_select masked_scatter masked_select "
      "pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d repeat "
      "replication_pad1d replication_pad2d replication_pad3d roll rot90 scatter select_scatter "
      "slice_scatter stack take tril triu upsample_nearest1d upsample_nearest2d upsample_nearest3d "
      "_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
      {.form = Form::move, .lower = lower_move});
  table.add("index_add scatter_add", {.form = Form::accumulate, .lower = lower_accumulation});
}

Expr Program::gather(const Expr& x, const Index& index) {
  const auto width = std::ssize(index);
  if (std::ranges::min(index) < 0) {
    const auto [places, columns] = without_gaps(index);
    return places.empty() ? number(0, width) : scatter(gather(x, columns), places, width);
  }
  if (x.node == nullptr) return number(x.scale, width);
  if (width == x.width && is_range(index)) return x;
  if (const auto* picks = picks_of(*x.node))
    return x.scale * gather(expr_of(x.node->operands[0]), composed(*picks, index));
  return x.scale * Expr(make(std::make_shared<Gather>(selection(index, x.width)), {x.node}, width));
}

Expr Program::scatter(const Expr& x, const Index& index, int64_t width) {
  if (std::ranges::min(index) < 0) {
    const auto [places, columns] = without_gaps(index);
    return places.empty() ? number(0, width) : scatter(gather(x, places), columns, width);
  }
  if (width == x.width && is_range(index)) return x;
  if (x.node == nullptr) {
    Index counts(width);
    for (const auto i : index) ++counts[i];
    const bool even = std::ranges::count(counts, counts.front()) == width;
    if (even || x.is_zero()) return number(x.scale * static_cast<double>(counts.front()), width);
  }
  const auto* values = materialise(x.unscaled());
  if (const auto* inner = values->as<Scatter>())
    return x.scale * scatter(expr_of(values->operands[0]), composed(index, inner->selection->index()), width);
  const auto op = std::make_shared<Scatter>(selection(index, width));
  if (width == x.width && op->picks() != nullptr) return gather(x, *op->picks());
  return x.scale * Expr(make(op, {values}, width));
}

Expr Program::transpose(const Expr& x) {
  if (x.is_zero() || x.width * x.height() == 1) return x;
  const auto* node = materialise(x.unscaled());
  if (node->as<Transpose>() != nullptr) return x.scale * expr_of(node->operands[0]);
  if (is_identity(*node)) return x;
  if (node->op->role(*node) == OpRole::outer)
    return x.scale * outer(node->operands[1], node->operands[0], node->width);
  return x.scale * Expr(make(std::make_shared<Transpose>(), {node}, node->height, node->width));
}

Expr Program::diagonal(const Expr& matrix) {
  if (matrix.height() == 1) return matrix;
  return matrix.scale * Expr(make(std::make_shared<Diagonal>(), {matrix.node}, matrix.width, 1));
}

Expr Program::fold(const Expr& x) {
  return x.height() == 1 ? x : x.scale * Expr(make(std::make_shared<Fold>(false), {x.node}, x.width, 1));
}

Expr Program::detach(const Expr& x) {
  return x.node == nullptr ? x : x.scale * Expr(make(std::make_shared<Detach>(), {x.node}, x.width));
}

Expr Program::sum_rows(const Expr& x) {
  return x.is_zero() ? x
                     : x.scale * Expr(make(std::make_shared<Fold>(true), {repeat(x, true).node}, x.width));
}

Expr Program::repeat(const Expr& x, bool rows, int64_t height) {
  rows = rows && x.is_constant();
  if (!rows && x.height() >= height) return x;
  const auto base = x.node == nullptr ? Expr(materialise(x)) : x;
  return base.scale *
         Expr(make(std::make_shared<Repeat>(rows), {base.node}, x.width, std::max(height, x.height())));
}

}  // namespace harmonium::detail

// Any other operation on whole rows. It runs as it is, and autograd finds its derivatives, so its own
// Jacobian is dense and the rest of the energy keeps its form.
#include "ir/ops/black_boxes.hpp"

#include <torch/utils.h>

#include "capture/decompositions.hpp"
#include "capture/inspect.hpp"
#include "capture/rearrange.hpp"
#include "ir/formula/python_call.hpp"
#include "ir/ops/table.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

/// Its operands are the operation's own, and then: for a pull-back an adjoint, for a push-forward a tangent,
/// and for a Hessian form an adjoint and a tangent for each of the operands listed in `by`.
class BlackBox : public Op {
 public:
  enum class Use : uint8_t { value, pull_back, push_forward, hessian_form };

  BlackBox(std::shared_ptr<const BoxShape> shape, Use use, Index by = {})
      : shape_(std::move(shape)), use_(use), by_(std::move(by)) {}

  std::vector<uint64_t> settings() const override {
    std::vector all{setting_of(shape_.get()), static_cast<uint64_t>(use_)};
    all.insert(all.end(), by_.begin(), by_.end());
    return all;
  }

  Formula formula(const Node& node, Algebra& /*algebra*/, const Formulas& x) const override {
    if (!shape_->call)
      throw Obstacle(fmt::format("the steps that lead to '{}' have no formulas", node.origin));
    const auto& call = shape_->call.value();
    static const std::array<std::string, 4> uses{"value", "pull_back", "push_forward", "hessian_form"};
    const auto& use = uses.at(static_cast<size_t>(use_));
    std::vector<std::string> shapes;
    std::ranges::transform(shape_->shapes, std::back_inserter(shapes), python_tuple);
    return whole_of(
        name_of(call) + (use_ == Use::value ? "" : " " + use), x,
        fmt::format("_on_rows({}, [{}], \"{}\", {}, {}, {})", python_lambda(call, shape_->output),
                    fmt::join(shapes, ", "), use, python_tuple(by_), node.height, python_operands(x.size())),
        node.height, node.width);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    // Each direction of a batched tangent becomes a row of its own.
    const auto rows = node.inputs == 0 ? 1 : evaluator.row_count();
    auto x = evaluator.operands(node);
    for (size_t k = 0; k < x.size(); ++k) {
      if (k < shape_->shapes.size() && !shape_->holds_rows(k)) continue;
      x[k] = node.height == 1 ? x[k].expand({rows, -1}) : x[k].expand({rows, node.height, -1}).flatten(0, 1);
    }
    const Decompositions decompositions;
    auto result =
        use_ == Use::value ? (*shape_)(x, rows * node.height) : differentiated(x, rows * node.height);
    if (flat()) result = result.detach();
    return node.is_batched() ? result.unflatten(0, {rows, node.height}) : result;
  }

  Effort effort(const Node& node) const override {
    auto numbers = static_cast<double>(shape_->inner_numbers + node.width);
    for (const auto* operand : node.operands)
      numbers += operand->has_rows() ? static_cast<double>(operand->width) : 0;
    const double repeats = use_ == Use::value ? 1 : use_ == Use::pull_back ? 3 : 6;
    return {2 * repeats * numbers, 2 * repeats, 0, use_ == Use::value ? nullptr : "autograd pass"};
  }
  const BoxShape& shape() const { return *shape_; }
  bool flat() const override { return shape_->flat; }
  std::optional<Links> links(const Node& /*node*/) const override {
    return use_ == Use::value ? shape_->links : std::nullopt;
  }

  Expr pull_back(Program& program, const Node& node, size_t k, const Expr& adjoint) const override {
    return extended(program, node, Use::pull_back, {static_cast<int64_t>(k)}, {adjoint},
                    node.operands[k]->width);
  }
  Expr push_forward(Program& program, const Node& node, size_t k, const Expr& tangent) const override {
    return extended(program, node, Use::push_forward, {static_cast<int64_t>(k)}, {tangent}, node.width);
  }
  Expr hessian_form(Program& program, const Node& node, const Expr& adjoint,
                    const std::vector<Expr>& tangents) const override {
    Index by;
    std::vector extra{adjoint};
    for (int64_t k = 0; k < std::ssize(tangents); ++k) {
      if (tangents[k].is_zero()) continue;
      by.push_back(k);
      extra.push_back(tangents[k]);
    }
    return by.empty() ? number(0, 1) : extended(program, node, Use::hessian_form, by, extra, 1);
  }

 private:
  Expr extended(Program& program, const Node& node, Use use, const Index& by, const std::vector<Expr>& extra,
                int64_t width) const {
    if (extra.front().is_zero()) return number(0, width);
    auto operands = node.operands;
    for (const auto& x : extra) operands.push_back(program.materialise(x));
    return program.make(std::make_shared<BlackBox>(shape_, use, by), operands, width);
  }

  Tensor differentiated(std::vector<Tensor> x, int64_t rows) const {
    const bool differentiable = torch::GradMode::is_enabled();
    const Differentiating enabled;
    for (auto& tensor : x) tensor = ordinary(tensor);
    std::vector<Tensor> variables;
    for (const auto k : by_) variables.push_back(x[k] = variable(x[k]));
    const auto y = (*shape_)(x, rows);
    const auto extra = c10::ArrayRef(x).slice(shape_->shapes.size());
    if (use_ == Use::pull_back) return pulled_back(y, variables[0], extra[0], differentiable);
    if (use_ == Use::push_forward) {
      // J′w is linear in w, so pulling t back through it gives Jt.
      const auto w = torch::zeros_like(y).requires_grad_();
      return pulled_back(pulled_back(y, variables[0], w, true), w, extra[0], differentiable);
    }
    auto form = y * extra[0];
    for (const bool last : {false, true}) {
      const auto slopes = derivatives(form, variables, !last || differentiable);
      form = torch::zeros({rows, 1}, y.options());
      for (size_t i = 0; i < slopes.size(); ++i) form = form + (slopes[i] * extra[i + 1]).sum(1, true);
    }
    return differentiable ? form : form.detach();
  }

  std::shared_ptr<const BoxShape> shape_;
  Use use_;
  Index by_;
};

/// An operation along some axes of its one operand keeps the places along the others apart.
std::optional<Links> links_along_axes(const Lowering& lowering, c10::IntArrayRef result) {
  const auto& [record, operation] = std::tie(lowering.record, lowering.operation());
  const auto operands = operands_of(operation);
  if (operands.size() != 1 || rule_for(record, operation).form != Form::mix) return std::nullopt;
  const auto axes = axes_of(record, operation);
  if (axes.empty() || axes.front() == 0) return std::nullopt;
  auto from = c10::IntArrayRef(record.values[operands.front()].shape).vec(), to = result.vec();
  to[0] = from[0] /= lowering.placement.rows();
  auto kept = from;
  for (const auto axis : axes) kept[axis] = 1;
  const auto groups = numbered(kept);
  const bool same_axes = to.size() == kept.size() && at::is_expandable_to(kept, to);
  if (!same_axes && c10::multiply_integers(to) != groups.numel()) return std::nullopt;
  auto links = links_of_groups(Selection(index_from(groups.expand(from)), groups.numel()));
  links.group_of = index_from(same_axes ? groups.expand(to) : groups);
  return links;
}

}  // namespace

Tensor BoxShape::operator()(const std::vector<Tensor>& operands, int64_t rows) const {
  std::vector<Tensor> shaped;
  for (size_t k = 0; k < shapes.size(); ++k) shaped.push_back(operands[k].reshape(shapes[k]).contiguous());
  return run(shaped, rows).reshape({rows, -1});
}

const BoxShape* box_of(const Node& node) {
  const auto* box = node.as<BlackBox>();
  return box != nullptr ? &box->shape() : nullptr;
}

const Node* add_operand(Lowering& lowering, size_t id, BoxShape& box) {
  const auto rows = lowering.placement.rows();
  auto x = lowering.value(id);
  auto shape = x.positions.sizes().vec();
  const bool has_rows_first = !shape.empty() && shape[0] % rows == 0;
  if (x.per_row && !has_rows_first) throw Obstacle("has no rule, and needs the rows on its first axis");
  // A constant that is repeated for each row counts as rows.
  const bool repeated = !x.per_row && has_rows_first && x.positions.stride(0) == 0;
  if (repeated) x.positions = x.positions.narrow(0, 0, shape[0] / rows);
  if (x.per_row || repeated) shape[0] = -1;
  const auto* node = lowering.program.materialise(lowering.placement.in_order(x));
  box.shapes.push_back(shape);
  return node;
}

Placed black_box(Lowering& lowering, const BoxShape& box, const std::vector<const Node*>& operands,
                 const Record::Value& result) {
  const auto op = std::make_shared<BlackBox>(std::make_shared<const BoxShape>(box), BlackBox::Use::value);
  const auto width = c10::multiply_integers(result.shape) / lowering.placement.rows();
  return lowering.placement.by_rows(lowering.program.make(op, operands, width), result.shape);
}

Results lower_as_black_box(Lowering& lowering) {
  const auto& operation = lowering.operation();
  BoxShape box;
  std::vector<const Node*> operands;
  for (const auto& ids : operation.inputs) {
    for (const auto id : ids) operands.push_back(add_operand(lowering, id, box));
  }
  Results results;
  for (; box.output < operation.outputs.size(); ++box.output) {
    const auto& [made, shape] =
        std::tie(lowering.output(box.output).tensor, lowering.output(box.output).shape);
    if (shape.empty() || shape[0] % lowering.placement.rows() != 0 || made.numel() == 0 || made.is_complex())
      break;
    box.run = [call = box.call.emplace(call_of(lowering)), k = box.output](
                  const std::vector<Tensor>& x, int64_t /*rows*/) { return call(x, k); };
    box.flat = rule_for(lowering.record, operation).slope == Slope::flat || !made.is_floating_point();
    box.links = links_along_axes(lowering, shape);
    results.push_back(black_box(lowering, box, operands, lowering.output(box.output)));
  }
  if (results.empty()) throw Obstacle("has no rule, and does not keep the rows on its first axis");
  return results;
}

void add_black_boxes(RuleTable& table) {
  const auto not_negative = always(Interval::not_negative());
  table.add("nansum trace", {Form::sum});
  for (const int axes : {1, 2, 3}) {
    table.add(
        fmt::format("max_pool{0}d_with_indices adaptive_max_pool{0}d max_pool{0}d mkldnn_max_pool{0}d", axes),
        {.form = Form::mix, .slope = Slope::kinked, .range = like_operand, .last_axes = axes});
  }
  table.add("logcumsumexp", {Form::mix,
                             Slope::smooth,
                             [](const Step&, const Ranges& x) { return Interval{x[0].low, infinite}; },
                             {},
                             Tail::linear});
  table.add("std", {Form::mix, Slope::kinked, not_negative, {}, Tail::linear});
  table.add("std_mean", {Form::mix, Slope::kinked});
  table.add("amax amin aminmax cummax cummin kthvalue max median min mode sort topk",
            {Form::mix, Slope::kinked, like_operand, {}, Tail::linear});
  table.add("all any argmax argmin count_nonzero", {Form::mix, Slope::flat, not_negative});
  table.add("bucketize one_hot", {.form = Form::function, .slope = Slope::flat, .lower = lower_as_black_box});
  // Whether a matrix can become singular, and where a complex number can vanish, does not show in ranges.
  table.add(
      "logdet linalg_cholesky_ex linalg_inv_ex linalg_matrix_exp linalg_solve_triangular cholesky_solve "
      "cholesky_inverse linalg_lu_factor_ex linalg_lu_solve "
      "_linalg_det _linalg_eigh _linalg_slogdet _linalg_solve_ex _linalg_svd linalg_qr linalg_pinv",
      {.form = Form::mix, .slope = Slope::unsettled, .last_axes = 2});
  table.add("_fft_c2c _fft_c2r _fft_r2c", {Form::sum, Slope::unsettled, always({})});
  table.add("complex polar view_as_complex view_as_real _conj _neg_view", {Form::unknown, Slope::unsettled});
}

}  // namespace harmonium::detail

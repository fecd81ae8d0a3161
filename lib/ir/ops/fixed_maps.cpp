// Linear maps that have no weights: pooling, interpolation, running sums.
#include <fmt/format.h>
#include "ir/formula/python_call.hpp"
#include "ir/ops/pictures.hpp"
#include "ir/ops/table.hpp"
#include "util/autograd.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

struct FixedShape {
  Call call;
  PictureLayout from;
  PictureLayout to;
  /// Whether it treats each channel and each of a picture's axes separately.
  bool separable;

  Tensor forward(const Tensor& x) const { return to.columns(call(from.pictures(x)), x); }

  Tensor backward(const Tensor& y) const {
    const bool differentiable = torch::GradMode::is_enabled();
    const Differentiating enabled;
    auto sizes = y.sizes().vec();
    sizes.back() = from.width();
    const auto x = y.new_zeros(sizes).requires_grad_();
    return pulled_back(forward(x), x, ordinary(y), differentiable);
  }

  /// Read off the map's own matrix along each axis.
  Windows windows() const {
    Windows all;
    for (int64_t axis = 2; axis < std::ssize(from.shape); ++axis) {
      const auto size = from.shape[axis];
      Index lines(from.shape.size(), 1), full = from.shape;
      lines[0] = lines[axis] = full[0] = size;
      full[1] = 1;
      const auto matrix = call(torch::eye(size, torch::kDouble).view(lines).expand(full).contiguous());
      const auto reads = matrix.ne(0).transpose(1, axis).flatten(2).any(2).t();
      auto& along = all.emplace_back();
      for (const auto& place : reads.unbind()) along.push_back(index_from(place.nonzero()));
    }
    return all;
  }
};

class FixedMap : public Linear {
 public:
  FixedMap(std::shared_ptr<const FixedShape> shape, bool transposed)
      : shape_(std::move(shape)), transposed_(transposed) {}

  Expr of(Program& program, const Expr& x) const {
    return x.scale * Expr(program.make(std::make_shared<FixedMap>(*this), {program.materialise(x.unscaled())},
                                       (transposed_ ? shape_->from : shape_->to).width()));
  }

  std::vector<uint64_t> settings() const override { return {setting_of(shape_.get()), transposed_}; }
  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    return picture_map(name_of(shape_->call), x, python_lambda(shape_->call), shape_->from, shape_->to,
                       transposed_);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.value(node.operands[0]);
    return transposed_ ? shape_->backward(x) : shape_->forward(x);
  }
  Expr apply(Program& program, const Node& /*node*/, const Expr& x) const override { return of(program, x); }
  Expr apply_transposed(Program& program, const Node& /*node*/, const Expr& y) const override {
    return FixedMap(shape_, !transposed_).of(program, y);
  }
  /// Pooling and its kin are local, and are better served by colours.
  std::optional<Expr> matrix(Program& program, const Node& node) const override {
    const auto width = node.operands[0]->width;
    if (shape_->separable || width * node.width > threshold(Threshold::largest_scatter_matrix))
      return std::nullopt;
    return of(program, program.identity(width));
  }
  std::optional<Links> links(const Node& /*node*/) const override {
    const auto& [call, from, to, separable] = *shape_;
    if (!separable) return std::nullopt;
    const auto windows = shape_->windows();
    return transposed_ ? links_of_windows(to, from, transposed_windows(windows, from), from.shape[1])
                       : links_of_windows(from, to, windows, from.shape[1]);
  }

 private:
  std::shared_ptr<const FixedShape> shape_;
  bool transposed_;
};

Results lower_fixed_map(Lowering& lowering) {
  const auto x = lowering.argument(0);
  const auto rank = x.positions.dim();
  const auto& shape = lowering.output().shape;
  if (rank < 2 || shape.size() < 2 || shape[0] != x.positions.size(0)) return {};
  const auto from = layout_of(lowering, x.positions.sizes()), to = layout_of(lowering, shape);
  const auto axes = axes_of(lowering.record, lowering.operation());
  if (!from || !to || axes.front() == 0) return {};
  const bool separable = axes.front() >= 2 && rank == std::ssize(shape) &&
                         rule_for(lowering.record, lowering.operation()).last_axes > 0;
  const FixedMap op(std::make_shared<const FixedShape>(call_of(lowering), *from, *to, separable), false);
  return {to->place(lowering.placement, op.of(lowering.program, from->take(lowering.placement, x)))};
}

}  // namespace

void add_fixed_maps(RuleTable& table) {
  const auto add = [&](const std::string& names, int last_axes, RangeRule range = {}) {
    table.add(
        names,
        {.form = Form::sum, .range = std::move(range), .last_axes = last_axes, .lower = lower_fixed_map});
  };
  const auto entries = [](const Step& call) {
    return static_cast<double>(call.arguments[0].toTensor().numel());
  };
  for (const int axes : {1, 2, 3}) {
    add(fmt::format("avg_pool{0}d _adaptive_avg_pool{0}d", axes), axes,
        [=](const Step& call, const Ranges& x) { return x[0] * Interval{1 / entries(call), 1}; });
  }
  add("cumsum", 0);
  add("upsample_linear1d", 1);
  add("upsample_bilinear2d", 2);
  add("upsample_trilinear3d", 3);
  add("upsample_bicubic2d", 2, always({}));
  add("col2im", 2, [=](const Step& call, const Ranges& x) { return x[0] * Interval{0, entries(call)}; });
}

}  // namespace harmonium::detail

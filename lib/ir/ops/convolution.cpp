// Convolutions along any number of axes, and their transposes. Padding other than zeros is a gather before
// one.
#include "capture/rearrange.hpp"
#include "ir/ops/pictures.hpp"
#include "ir/ops/table.hpp"
#include "ir/ops/thin_convolution.hpp"
#include "util/device.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// A convolution from `image` to `response`, whichever way it was recorded.
struct ConvolutionShape {
  PictureLayout image;
  PictureLayout response;
  Index weight;
  Index stride;
  Index padding;
  Index dilation;
  int64_t groups;
  std::optional<ThinConvolution> thin{};

  /// The place in the image that a tap reads along an axis; −1 on padding.
  int64_t source(size_t axis, int64_t place, int64_t tap) const {
    const auto found = place * stride[axis] - padding[axis] + tap * dilation[axis];
    return found < image.shape[axis + 2] ? std::max<int64_t>(found, -1) : -1;
  }

  /// How far the image reaches past the last window along an axis.
  int64_t overhang(size_t axis) const {
    return image.shape[axis + 2] + 2 * padding[axis] - (response.shape[axis + 2] - 1) * stride[axis] -
           dilation[axis] * (weight[axis + 2] - 1) - 1;
  }
};

/// The kernel's form of a convolution from few channels to many.
std::optional<ThinConvolution> as_thin(const ConvolutionShape& shape) {
  const auto& [image, response] = std::tie(shape.image, shape.response);
  if (!response.channels_last || image.shape[1] > threshold(Threshold::few_channels) || shape.groups > 1)
    return std::nullopt;
  const auto columns = image.width() / image.shape[0], area = shape.weight[2] * shape.weight[3];
  const auto sources = torch::empty({response.area(), image.shape[1] * area}, torch::kInt);
  auto* next = sources.data_ptr<int32_t>();
  for (int64_t place = 0; place < response.area(); ++place) {
    for (int64_t tap = 0; tap < sources.size(1); ++tap) {
      const auto y = shape.source(0, place / response.shape[3], tap % area / shape.weight[3]);
      const auto x = shape.source(1, place % response.shape[3], tap % shape.weight[3]);
      *next++ = static_cast<int32_t>(x < 0 || y < 0 ? columns
                                                    : image.column(0, tap / area, y * image.shape[3] + x));
    }
  }
  return ThinConvolution{sources, columns, shape.weight[0]};
}

/// Its operands are the pictures, and the flat weights.
class Convolution : public Linear {
 public:
  Convolution(ConvolutionShape shape, bool transposed) : shape_(std::move(shape)), transposed_(transposed) {}

  Expr of(Program& program, const Expr& x, const Expr& weights) const {
    // Without padding, every window of a uniform picture gives the sum of its filter.
    const bool unpadded = std::ranges::all_of(shape_.padding, [](int64_t size) { return size == 0; });
    if (x.node == nullptr && unpadded && !transposed_) {
      const auto filters = shape_.weight[0];
      Index filter_of;
      for (int64_t j = 0; j < weights.width; ++j) filter_of.push_back(j / (weights.width / filters));
      Index channel_of;
      for (int64_t j = 0; j < to().width(); ++j)
        channel_of.push_back((to().channels_last ? j : j / to().area()) % filters);
      return x.scale * program.gather(program.scatter(weights, filter_of, filters), channel_of);
    }
    const auto* pictures = program.materialise(x.unscaled());
    return x.scale * weights.scale *
           Expr(program.make(std::make_shared<Convolution>(*this),
                             {pictures, program.materialise(weights.unscaled())}, to().width()));
  }

  std::vector<uint64_t> settings() const override {
    std::vector<uint64_t> all{transposed_, static_cast<uint64_t>(shape_.groups)};
    for (const auto* sizes : {&shape_.image.shape, &shape_.response.shape, &shape_.weight, &shape_.stride,
                              &shape_.padding, &shape_.dilation})
      all.insert(all.end(), sizes->begin(), sizes->end());
    return all;
  }

  Formula formula(const Node& /*node*/, Algebra& /*algebra*/, const Formulas& x) const override {
    const auto python = fmt::format(
        "lambda x0: torch.convolution(x0, $1.reshape{}, None, {}, {}, {}, False, {}, {})",
        python_tuple(shape_.weight), python_tuple(shape_.stride), python_tuple(shape_.padding),
        python_tuple(shape_.dilation), python_tuple(Index(shape_.stride.size(), 0)), shape_.groups);
    return picture_map("∗", x, python, shape_.image, shape_.response, transposed_);
  }
  Tensor evaluate(const Node& node, Evaluator& evaluator) const override {
    const auto x = evaluator.value(node.operands[0]);
    if (shape_.thin && has_own_kernels(x.device())) {
      const auto rows = x.reshape({-1, from().width() / from().shape[0]});
      const auto weights = evaluator.value(node.operands[1]);
      auto sizes = x.sizes().vec();
      sizes.back() = node.width;
      return (transposed_ ? shape_.thin->apply_transposed(rows, weights) : shape_.thin->apply(rows, weights))
          .view(sizes);
    }
    Index overhangs;
    for (size_t axis = 0; axis < shape_.stride.size(); ++axis)
      overhangs.push_back(transposed_ ? shape_.overhang(axis) : 0);
    auto result = at::convolution(from().pictures(x),
                                  evaluator.value(node.operands[1]).reshape(shape_.weight), {}, shape_.stride,
                                  shape_.padding, shape_.dilation, transposed_, overhangs, shape_.groups);
    // A transposed convolution's own output padding can leave room for more windows than it had.
    for (int64_t axis = 2; axis < result.dim(); ++axis) {
      if (result.size(axis) > to().shape[axis]) result = result.narrow(axis, 0, to().shape[axis]);
    }
    return to().columns(result, x);
  }

  Effort effort(const Node& node) const override {
    const auto products = shape_.response.width() * node.operands[1]->width / shape_.weight[0];
    return {2 * Op::effort(node).numbers, 3, static_cast<double>(products),
            node.inputs != 0 ? "convolution" : nullptr};
  }

  Expr apply(Program& program, const Node& node, const Expr& x) const override {
    return of(program, x, node.operands[1]);
  }
  Expr apply_transposed(Program& program, const Node& node, const Expr& y) const override {
    return Convolution(shape_, !transposed_).of(program, y, node.operands[1]);
  }
  /// Each column meets each column of the result through one weight at most.
  std::optional<Expr> apply_squared(Program& program, const Node& node, const Node& other,
                                    const Expr& x) const override {
    if (other.as<Convolution>() == nullptr || other.op->settings() != settings()) return std::nullopt;
    return of(program, x, program.multiply(node.operands[1], other.operands[1]));
  }

  std::optional<Links> links(const Node& /*node*/) const override {
    Windows windows;
    for (size_t axis = 0; axis < shape_.stride.size(); ++axis) {
      auto& along = windows.emplace_back(shape_.response.shape[axis + 2]);
      for (int64_t place = 0; place < std::ssize(along); ++place) {
        for (int64_t tap = 0; tap < shape_.weight[axis + 2]; ++tap) {
          if (const auto source = shape_.source(axis, place, tap); source >= 0)
            along[place].push_back(source);
        }
      }
    }
    return links_of_windows(from(), to(), transposed_ ? transposed_windows(windows, to()) : windows,
                            shape_.groups);
  }

 private:
  const PictureLayout& from() const { return transposed_ ? shape_.response : shape_.image; }
  const PictureLayout& to() const { return transposed_ ? shape_.image : shape_.response; }

  ConvolutionShape shape_;
  bool transposed_;
};

/// One small filter on one channel is a sum of shifted copies, as if it had been written with `roll`. Empty
/// for any other convolution.
std::optional<Placed> as_stencil(Lowering& lowering) {
  constexpr int64_t most_taps = 9, largest_picture = 1 << 16;
  const auto& operation = lowering.operation();
  const auto x = lowering.argument(0), weights = lowering.argument(1);
  const auto& shape = weights.positions.sizes();
  if (shape[0] * shape[1] > 1 || x.positions.numel() > largest_picture * lowering.placement.rows())
    return std::nullopt;
  const auto fixed = lowering.index(operation.inputs[1].front());
  const auto taps =
      fixed.defined() ? index_from(fixed.flatten().nonzero()) : index_range(0, weights.positions.numel());
  if (taps.empty() || std::ssize(taps) > most_taps) return std::nullopt;
  lowering.program.rests_on_contents =
      lowering.program.rests_on_contents || std::ssize(taps) < weights.positions.numel();
  std::optional<Placed> total;
  for (const auto tap : taps) {
    auto stack = operation.arguments;
    stack[0] = numbered(x.positions.sizes(), 2, torch::kDouble);
    stack[1] = numbered(shape).eq(tap).to(torch::kDouble);
    stack[2] = c10::IValue();
    lowering.handle().callBoxed(stack);
    const auto sources = stack.front().toTensor().round().to(torch::kLong);
    if (!sources.any().item<bool>()) return std::nullopt;
    std::vector parts{lowering.placement.assemble({x}, sources, 0),
                      weights.with_positions(weights.positions.flatten()[tap])};
    if (total) parts.push_back(*total);
    total = lowering.placement.pointwise(parts, [&program = lowering.program](const auto& y) {
      return y.size() == 2 ? program.multiply(y[0], y[1]) : program.add(program.multiply(y[0], y[1]), y[2]);
    });
  }
  return total;
}

Results lower_convolution(Lowering& lowering) {
  const auto& operation = lowering.operation();
  auto& placement = lowering.placement;
  const auto x = lowering.argument(0), weights = lowering.argument(1);
  const auto from = layout_of(lowering, x.positions.sizes()),
             to = layout_of(lowering, lowering.output().shape);
  if (!x.per_row || weights.per_row || !from || !to) return {};
  const auto for_each_axis = [&](const char* name) {
    auto sizes = operation.named(name).toIntVector();
    sizes.resize(from->shape.size() - 2, sizes.front());
    return sizes;
  };
  const bool transposed = operation.named("transposed").toBool();
  ConvolutionShape shape{transposed ? *to : *from,         transposed ? *from : *to,
                         weights.positions.sizes().vec(),  for_each_axis("stride"),
                         for_each_axis("padding"),         for_each_axis("dilation"),
                         operation.named("groups").toInt()};
  shape.thin = as_thin(shape);
  const Convolution op(shape, transposed);
  const auto stencil = as_stencil(lowering);
  const auto result = stencil ? *stencil
                              : to->place(placement, op.of(lowering.program, from->take(placement, x),
                                                           placement.in_order(weights)));
  if (operation.inputs[2].empty()) return {result};
  const auto bias = lowering.argument(2);
  Index by_channel(to->shape.size() - 1, 1);
  by_channel.front() = -1;
  return {placement.pointwise({result, bias.with_positions(bias.positions.reshape(by_channel))},
                              [&](const auto& parts) { return lowering.program.add(parts[0], parts[1]); })};
}

}  // namespace

void add_convolution(RuleTable& table) {
  table.add("convolution", {.form = Form::convolution, .lower = lower_convolution});
}

}  // namespace harmonium::detail

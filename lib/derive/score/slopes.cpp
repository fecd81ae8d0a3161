#include "derive/score/slopes.hpp"

#include "families/registry.hpp"
#include "model/layer.hpp"
#include "model/supports.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// A derivative of φ(t) = F(v + t·direction) and the next one, each [points, rows].
struct AlongLine {
  Tensor value;
  Tensor slope;
};

/// The derivatives of this order and the next at `t`, [points, rows].
AlongLine along_line(const SlopeCheck& check, const Tensor& t, int order) {
  const Differentiating enabled;
  std::vector<Tensor> values, slopes;
  for (const auto& points : t.split(check.stackable ? t.size(0) : 1)) {
    const auto distance = variable(points);
    auto value = check.free_energy((check.v + distance.unsqueeze(2) * check.direction).flatten(0, 1))
                     .view_as(distance);
    for (int taken = 0; taken < order; ++taken) value = derivative(value, distance, true);
    slopes.push_back(derivative(value, distance, false));
    values.push_back(value.detach());
  }
  return {torch::cat(values), torch::cat(slopes)};
}

double rounding_of(const Tensor& x) { return x.scalar_type() == torch::kDouble ? 1e-14 : 2e-6; }

/// Whether the derivative after `order` matches central differences in every row. At a kink the two one-sided
/// differences disagree by as much as the derivative could, which excuses the row.
bool matches_differences(const SlopeCheck& check, int order) {
  const double step = check.v.scalar_type() == torch::kDouble ? 1e-5 : 1e-2;
  const auto t =
      torch::linspace(-2 * step, 2 * step, 5, check.v.options()).unsqueeze(1).repeat({1, check.v.size(0)});
  const auto [value, slope] = along_line(check, t, order);
  const auto near = (value[3] - value[1]) / (2 * step), far = (value[4] - value[0]) / (4 * step);
  const auto bend =
      (value[3] + value[1] - 2 * value[2] - (value[4] + value[0] - 2 * value[2]) / 4).abs() / step;
  const auto slack = 2 * (near - far).abs() + 2 * bend +
                     rounding_of(value) * (1 + value.abs().amax(0)) / step * 10 + 1e-6 * near.abs();
  return !((slope[2] - near).abs() > slack).any().item<bool>();
}

}  // namespace

Tensor random_direction(const Model& model, const Tensor& v) {
  auto generator = make_generator(0);
  auto direction = torch::randn(v.sizes(), generator, torch::kDouble).to(v.options());
  for (const auto& block : model.visible_layer()) {
    const auto own = [&](const Tensor& x) { return x.narrow(1, block.offset, block.units.width()); };
    if (!is_scored(model, block)) own(direction).zero_();
    if (has_chart(block.units))
      own(direction).mul_(log_slope(block.units, to_line(block.units, own(v))).exp());
  }
  return direction;
}

/// Closes in on the stretch of each line where that derivative changes by most that the next does not
/// explain.
bool has_jump(const SlopeCheck& check, int order) {
  constexpr int64_t pieces = 8;
  const int levels = check.v.scalar_type() == torch::kDouble ? 6 : 4;
  const auto grid = torch::arange(pieces + 1, check.v.options()).unsqueeze(1);
  auto start = torch::full({1, check.v.size(0)}, -1.03, check.v.options());
  double step = 2.0 / pieces;
  for (int level = 1;; ++level, step /= pieces) {
    const auto [slope, curvature] = along_line(check, start + step * grid, order);
    const auto expected = step * (curvature.slice(0, 1) + curvature.slice(0, 0, pieces)) / 2;
    const auto [worst, piece] = (slope.diff(1, 0) - expected).abs().max(0, true);
    if (level == levels) {
      const auto limit =
          4 * step * curvature.abs().amax(0) + 100 * rounding_of(slope) * (1 + slope.abs().amax(0));
      return (worst > limit).any().item<bool>();
    }
    start = start + step * piece;
  }
}

void require_true_slope(const SlopeCheck& check) {
  if (matches_differences(check, 0)) return;
  fail(
      "on this batch autograd's slope in v is not the slope of the energy; mend the backward pass of any "
      "custom "
      "function, and do not detach v or read it through a raw pointer");
}

void require_no_kink(const SlopeCheck& check) {
  if (has_jump(check, 1)) {
    fail(
        "a custom function, or another step that the record cannot judge, has a kink near this batch, so the "
        "density is not smooth and exact score matching would converge to a wrong answer; use dsm or nce");
  }
}

void require_true_curvature(const SlopeCheck& check) {
  if (matches_differences(check, 1)) return;
  fail(
      "on this batch autograd's second derivative in v is wrong, as it is for a custom function that saves "
      "an "
      "intermediate result; have its backward pass compute all it needs from the saved inputs, or use nce");
}

}  // namespace harmonium::detail

#include <numbers>

#include "model/domains/domain.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace detail {
namespace {

/// The circle, by arc length. A periodic energy needs nothing else: G = 1.
class AngleDomain : public Domain {
 public:
  std::optional<Fault> first_fault(const Units& /*units*/, const Tensor& cells) const override {
    const auto place = first_marked(cells.abs() > turn + 0.02);  // 2π is often written as 6.3.
    if (!place) return std::nullopt;
    const bool degrees = cells.nan_to_num(0).abs().max().item<double>() <= 360;
    return Fault{
        place->first, place->second,
        fmt::format("holds {:g}, but angles are in radians, from −2π to 2π; {}",
                    cells[place->first][place->second].item<double>(),
                    degrees ? "if these are degrees, multiply them by π/180, or add --divide 57.29578"
                            : "take each modulo 2π")};
  }

  Tensor visible(const Units& /*units*/, const Tensor& x, const Slice& /*slice*/) const override {
    return x - turn * (x / turn).round();
  }

  Tensor spread(const Units& /*units*/, const Slice& slice, Generator& generator) const override {
    return torch::where(slice.free,
                        turn * (torch::rand(slice.values.sizes(), generator, slice.values.options()) - 0.5),
                        slice.values);
  }
  Tensor log_volume(const Units& /*units*/, const Slice& slice) const override {
    return std::log(turn) * slice.free.to(slice.values.dtype());
  }

 private:
  static constexpr double turn = 2 * std::numbers::pi;
};

}  // namespace

const Domain& angle_domain() {
  static const AngleDomain domain;
  return domain;
}

}  // namespace detail

Units angle(c10::IntArrayRef shape) { return {"angle", shape.vec()}; }

}  // namespace harmonium

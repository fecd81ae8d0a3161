#include "checking/checks.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

std::string entry_name(const std::string& name, c10::IntArrayRef shape, int64_t flat_index) {
  std::vector<int64_t> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat_index /= shape[axis])
    index[axis] = flat_index % shape[axis];
  return shape.empty() ? name : fmt::format("{}{}", name, index);
}

void Finding::compare(const std::string& name, const Tensor& actual, const Tensor& expected, double scale,
                      const Tensor& slack) {
  const auto got = actual.detach().expand_as(expected).flatten();
  const auto wanted = expected.detach().flatten();
  auto excess = (got - wanted).abs();
  if (slack.defined()) excess = excess - slack.flatten();
  const auto errors = (excess / scale).nan_to_num(INFINITY, INFINITY);
  const auto worst = errors.argmax().item<int64_t>();
  const auto size = std::max(0.0, errors[worst].item<double>());
  if (size <= error && !where.empty()) return;
  error = size;
  where = fmt::format("{}: {:.10g}, expected {:.10g}", entry_name(name, expected.sizes(), worst),
                      got[worst].item<double>(), wanted[worst].item<double>());
}

void Finding::compare(const std::string& name, const Tensor& actual, const Tensor& expected) {
  compare(name, actual, expected, std::max(1.0, expected.abs().max().item<double>()));
}

}  // namespace harmonium::detail

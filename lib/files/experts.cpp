#include "files/experts.hpp"

#include <sstream>

#include "util/text.hpp"

namespace harmonium::detail {

Experts parse_experts(const std::string& text) {
  std::vector<double> numbers;
  std::istringstream words(text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text);
  for (std::string word; words >> word;) {
    const auto number = parse<double>(word);
    if (!number || !std::isfinite(*number)) fail("a field of experts holds only numbers, not '{:.20}'", word);
    numbers.push_back(*number);
  }
  const auto is_size = [&](size_t i) {
    return i < numbers.size() && numbers[i] >= 1 && numbers[i] <= 1e4 && numbers[i] == std::round(numbers[i]);
  };
  if (!is_size(0) || !is_size(1)) fail("a field of experts begins with its filters' side and their number");
  const auto side = static_cast<int64_t>(numbers[0]), count = static_cast<int64_t>(numbers[1]);
  const auto taps = side * side, expected = 2 + 2 * taps + count * (1 + taps);
  if (std::ssize(numbers) != expected) {
    fail("{} filters of side {} take {} numbers, but the file has {}; copy it again", count, side, expected,
         numbers.size());
  }
  const auto parts =
      torch::tensor(numbers, torch::kDouble).split_with_sizes({2, taps, taps, count, count * taps});
  const auto [places, order] = (parts[2] * side + parts[1]).sort();
  if (!places.equal(torch::arange(taps, torch::kDouble)) || !parts[3].gt(0).all().item<bool>())
    fail("the taps' offsets must cover the square once, and each weight must be positive");
  return {parts[3], parts[4].view({count, taps}).index_select(1, order).view({count, side, side})};
}

}  // namespace harmonium::detail

#include "families/registry.hpp"

#include "util/fail.hpp"
#include "util/value_checks.hpp"

namespace harmonium {
namespace {

auto& families() {
  static std::map<std::string, std::shared_ptr<const Family>> by_name;
  return by_name;
}

}  // namespace

bool register_family(std::shared_ptr<const Family> family) {
  auto& place = families()[family->name()];
  place = std::move(family);
  return true;
}

std::vector<std::shared_ptr<const Family>> detail::families_on(const std::string& support) {
  std::vector<std::shared_ptr<const Family>> found;
  for (const auto& [name, family] : families()) {
    if (family->support() == support) found.push_back(family);
  }
  return found;
}

void detail::require_positive(const Tensor& values, const char* name, double factor) {
  // A check that waits is past the place that adds the block's name.
  const auto* subject = CheckTiming::immediate() ? "its" : "a conditional cannot be normalised: its";
  check_value(factor > 0 ? Extreme::least : Extreme::greatest, values, [=](double value) {
    const double least = factor * value;
    if (least <= 0) fail("{} {} reaches {:g}, and must stay positive", subject, name, least + 0.0);
  });
}

}  // namespace harmonium

#include "registry/trial_options.hpp"

#include "harmonium/registry.hpp"
#include "model/missing_option.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

int64_t parameter_count(const std::string& model, const Options& options) {
  int64_t count = 0;
  for (const auto& parameter : make_model(model, Options(options))->parameters()) count += parameter.numel();
  return count;
}

}  // namespace

Options trial_options(const std::string& model, const Options& given) {
  Options options = given;
  if (!given.has("columns") && !given.has("shape")) options.set("columns", 5);
  try {
    const Options trial = options;
    make_model(model, trial);
    for (const auto& [name, value] : trial.used()) options.set(name, value);
    return options;
  } catch (const MissingOption& missing) {
    if (options.has(missing.name)) throw;
    return trial_options(model, options.set(missing.name, 3));
  }
}

Options small_options(const std::string& model, const Options& given) {
  auto options = trial_options(model, given);
  int64_t small = 3;
  for (const auto& [name, text] : std::map(options.given())) {
    std::vector<int64_t> sizes;
    for (const auto part : split(text, ','))
      sizes.push_back(std::min(small, parse<int64_t>(part).value_or(0)));
    if (given.has(name) || name == "columns" || std::ranges::min(sizes) < 1) continue;
    try {
      const auto smaller = Options(options).set(name, sizes);
      if (parameter_count(model, smaller) >= parameter_count(model, options)) continue;
      options = smaller;
      small = small == 3 ? 4 : 3;  // Unequal sizes show a transposed matrix.
    } catch (const std::exception&) {
      continue;  // The model cannot be that small.
    }
  }
  return options;
}

}  // namespace harmonium::detail

#include "harmonium/preprocessing.hpp"

#include <c10/util/accumulate.h>

#include <ranges>
#include <span>

#include "data/pictures.hpp"
#include "rows/chunks.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

using detail::fail;
using Step = Preprocessing::Step;

void require_complete(const Step& step) {
  static const std::map<std::string, std::vector<std::string>> parts{
      {"patches", {"side", "channels", "count"}},
      {"dequantise", {}},
      {"divide", {"by"}},
      {"threshold", {"level"}},
      {"bernoulli", {"greatest"}},
      {"spins", {}},
      {"standardise", {"mean", "deviation"}},
      {"pca", {"mean", "forward", "backward"}},
      {"zca", {"mean", "forward", "backward"}}};
  if (!parts.contains(step.kind))
    fail("the preprocessing step '{}' is unknown to this release; use a newer Harmonium", step.kind);
  for (const auto& name : parts.at(step.kind)) {
    if (!step.settings.contains(name) && !step.arrays.contains(name))
      fail("the preprocessing step '{}' lacks its '{}'", step.kind, name);
  }
}

/// Steps that look at one row at a time, on float64 values.
Tensor transform(const Step& step, const Tensor& x, Generator& generator) {
  if (step.kind == "dequantise") return x + torch::rand(x.sizes(), generator, x.options());
  if (step.kind == "divide") return x / step.settings.at("by");
  if (step.kind == "threshold") return (x > step.settings.at("level")).to(x.dtype());
  if (step.kind == "bernoulli")
    return torch::rand(x.sizes(), generator, x.options()).lt_(x / step.settings.at("greatest"));
  if (step.kind == "spins") return torch::where(x == 0, -1, x);
  const auto centred = x - step.arrays.at("mean");
  return step.kind == "standardise" ? centred / step.arrays.at("deviation")
                                    : centred.mm(step.arrays.at("forward"));
}

/// Data of 0s and 1s would all become 0 under a threshold that was fitted to bytes.
void require_not_binarised(const Step& step, const Tensor& values) {
  const bool for_larger_values = (step.kind == "threshold" && step.settings.at("level") >= 1) ||
                                 (step.kind == "bernoulli" && step.settings.at("greatest") >= 2);
  if (for_larger_values && values.max().item<double>() == 1 && values.min().item<double>() >= 0) {
    fail(
        "the data lie between 0 and 1, but the preprocessing binarises larger values; if they are binary "
        "already, add --preprocessed");
  }
}

/// Takes the columns that `names` lists, in that order. Data with altogether other names go by position.
Dataset in_order(Dataset data, const std::vector<std::string>& names) {
  const auto& present = data.column_names;
  if (names.empty() || present.empty() || present == names) return data;
  if (std::ranges::find_first_of(present, names) == present.end()) {
    warn("no column has a name that it had in the training data, so columns are taken by position");
    return data;
  }
  std::vector<int64_t> order;
  for (const auto& name : names) {
    if (std::ranges::count(present, name) != 1 || std::ranges::count(names, name) != 1) {
      fail("the model takes the columns {}, but the data do not have exactly one '{}'; rename or add it",
           names, name);
    }
    order.push_back(std::ranges::find(present, name) - present.begin());
  }
  data.values = data.values.index_select(1, torch::tensor(order));
  data.shape = {std::ssize(names)};
  data.column_names = names;
  return data;
}

}  // namespace

Preprocessing::Preprocessing(std::vector<Step> steps, std::vector<int64_t> input_shape,
                             std::vector<std::string> column_names)
    : steps_(std::move(steps)), input_shape_(std::move(input_shape)), column_names_(std::move(column_names)) {
  std::ranges::for_each(steps_, require_complete);
}

Dataset Preprocessing::apply(const Dataset& data, uint64_t seed) const {
  Dataset result = in_order(data, column_names_);
  if (steps_.empty()) return result;
  auto generator = detail::generator_for(seed, detail::Stream::preprocessing);
  const auto columns = c10::multiply_integers(input_shape_);
  const bool cuts = steps_.front().kind == "patches";
  if (cuts && (!data.values.defined() || data.values.size(1) != columns)) {
    const auto setting = [&](const char* name) {
      return static_cast<int64_t>(steps_.front().settings.at(name));
    };
    result = detail::cut_patches(data, setting("side"), setting("channels"), setting("count"), generator);
    if (steps_.front().settings.contains("augment")) detail::turn_at_random(result, generator);
  }
  detail::require_table(result);
  detail::require_finite(result);
  if (result.values.size(1) != columns) {
    fail(
        "the data have {} columns, but the saved preprocessing takes {}; give raw data, or add "
        "--preprocessed",
        result.values.size(1), columns);
  }
  const std::span rest(steps_.begin() + (cuts ? 1 : 0), steps_.end());
  if (rest.empty()) return result;
  require_not_binarised(rest.front(), result.values);

  const auto& last = rest.back().kind;
  auto type = result.values.scalar_type() == torch::kDouble ? torch::kDouble : torch::kFloat;
  if (last == "threshold" || last == "bernoulli") type = torch::kByte;
  result.values = detail::map_rows(result.values, [&](const Tensor& chunk) {
    auto x = chunk.to(torch::kCPU, torch::kDouble);
    for (const auto& step : rest) x = transform(step, x, generator);
    return x.to(type);
  });
  if (last == "pca") {
    result.shape = {result.values.size(1)};
    result.column_names.clear();
  }
  return result;
}

Tensor Preprocessing::invert(const Tensor& rows, bool directions) const {
  if (steps_.empty()) return rows.detach().cpu();
  auto x = rows.detach().to(torch::kCPU, torch::kDouble);
  for (const auto& step : std::views::reverse(steps_)) {
    if (step.kind == "threshold" || step.kind == "bernoulli") break;
    if (step.kind == "divide") x = x * step.settings.at("by");
    if (step.kind == "spins" && !directions) x = (x + 1) / 2;
    if (step.kind == "standardise") x = x * step.arrays.at("deviation");
    if (step.arrays.contains("backward")) x = x.mm(step.arrays.at("backward"));
    if (step.arrays.contains("mean") && !directions) x = x + step.arrays.at("mean");
  }
  return x;
}

}  // namespace harmonium

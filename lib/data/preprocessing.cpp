#include "harmonium/preprocessing.hpp"

#include <c10/util/accumulate.h>

#include <ranges>

#include "data/coded_columns.hpp"
#include "data/patches.hpp"
#include "data/raw_table.hpp"
#include "rows/chunks.hpp"
#include "rows/row_stream.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

using detail::fail;
using Step = Preprocessing::Step;

void require_complete(const Step& step) {
  static const std::map<std::string, std::vector<std::string>> parts{
      {"patches", {"side", "channels", "count"}},
      {"columns", {"kinds", "states", "values", "cuts", "knots", "decimals"}},
      {"label", {"kinds", "states", "values"}},
      {"lags", {"count"}},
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
  if (step.kind == "threshold" || step.kind == "bernoulli") {
    auto bits = step.kind == "threshold"
                    ? x > step.settings.at("level")
                    : torch::rand(x.sizes(), generator, x.options()) < x / step.settings.at("greatest");
    if (step.arrays.contains("bits")) bits = torch::where(step.arrays.at("bits") != 0, x > 0.5, bits);
    return torch::where(x.isnan(), x, bits);
  }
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

/// The steps that work on numbers, after any patches are cut.
std::vector<Step> numeric_steps(std::vector<Step> steps) {
  std::erase_if(steps, [](const Step& step) {
    return step.kind == "patches" || step.kind == "columns" || step.kind == "lags" || step.kind == "label";
  });
  return steps;
}

void transform_all(const std::vector<Step>& steps, Dataset& data, Generator& generator, bool in_place) {
  if (steps.empty()) return;
  require_not_binarised(steps.front(), data.values);
  const auto& last = steps.back().kind;
  auto type = data.values.scalar_type() == torch::kDouble ? torch::kDouble : torch::kFloat;
  if ((last == "threshold" || last == "bernoulli") && !detail::has_holes(data)) type = torch::kByte;
  const auto transformed = [&](const Tensor& chunk) {
    auto x = chunk.to(torch::kCPU, torch::kDouble);
    for (const auto& step : steps) x = transform(step, x, generator);
    return x.to(type);
  };
  if (in_place && type == data.values.scalar_type() && last != "pca" && data.values.is_contiguous()) {
    for (const auto& chunk : detail::row_chunks(data.values)) chunk.copy_(transformed(chunk));
  } else {
    data.values = detail::map_rows(data.values, transformed);
  }
  if (last == "pca") {
    data.shape = {data.values.size(1)};
    data.column_names.clear();
  }
}

/// Each window of a stream gives its share of the patches, which then fit in memory.
Dataset patches_from_all(const Dataset& data, int64_t side, int64_t channels, int64_t count,
                         Generator& generator) {
  if (!data.stream) return detail::cut_patches(data, side, channels, count, generator);
  Dataset patches;
  std::vector<Tensor> parts;
  int64_t seen = 0, cut = 0;
  detail::for_each_window(data, [&](const Dataset& window) {
    seen += window.rows();
    const auto due = count * seen / data.stream->rows() - cut;
    if (due == 0) return;
    patches = detail::cut_patches(window, side, channels, due, generator);
    parts.push_back(patches.values);
    cut += due;
  });
  patches.values = torch::cat(parts);
  return patches;
}

/// The labels stop being labels, so that nothing classifies by features that have seen them.
void join_labels(const Step& step, Dataset& data) {
  if (!data.labels.defined()) fail("patches have no labels; train a model that takes none");
  const auto codes = detail::Columns(step).encode(detail::label_column(data));
  const auto type = data.values.is_floating_point() || !codes.isnan().any().item<bool>()
                        ? data.values.scalar_type()
                        : torch::kFloat;
  data.values = torch::cat({data.values.to(type), codes.to(type)}, 1);
  data.shape = {data.values.size(1)};
  if (!data.column_names.empty()) data.column_names.push_back(detail::label_name(step));
  data.labels = Tensor();
  data.label_names.clear();
}

}  // namespace

Preprocessing::Preprocessing(std::vector<Step> steps, std::vector<int64_t> input_shape,
                             std::vector<std::string> column_names, Origin origin)
    : steps_(std::move(steps)),
      input_shape_(std::move(input_shape)),
      column_names_(std::move(column_names)),
      origin_(std::move(origin)) {
  std::ranges::for_each(steps_, require_complete);
}

Dataset detail::apply_steps(const Preprocessing& preprocessing, const Dataset& data, uint64_t seed,
                            bool in_place) {
  const auto& steps = preprocessing.steps();
  Dataset result = like_training_pictures(preprocessing, chosen_columns(preprocessing, data));
  const auto coded = Columns::of(preprocessing);
  for (int64_t column = 0; !coded && column < std::ssize(result.column_words); ++column)
    require_numbers(result, column);
  if (steps.empty()) return result;
  if (data.stream) {
    // Each epoch draws the steps' noise afresh.
    result.stream = data.stream->mapped([preprocessing](const Dataset& window, uint64_t own_seed) {
      return apply_steps(preprocessing, window, own_seed, /*in_place=*/true);
    });
  }
  auto generator = generator_for(seed, Stream::preprocessing);
  const auto columns = c10::multiply_integers(preprocessing.input_shape());
  const bool cuts = steps.front().kind == "patches";
  if (cuts && (!data.values.defined() || data.values.size(1) != columns)) {
    const auto setting = [&](const char* name) {
      return static_cast<int64_t>(steps.front().settings.at(name));
    };
    result = patches_from_all(data, setting("side"), setting("channels"), setting("count"), generator);
    if (steps.front().settings.contains("augment")) turn_at_random(result, generator);
  }
  require_table(result);
  require_finite(result, /*allow_holes=*/!cuts && std::ranges::none_of(steps, [](const Step& step) {
                           return step.arrays.contains("forward");
                         }));
  if (result.values.size(1) != columns) {
    fail(
        "the data have {} columns, but the saved preprocessing takes {}; give raw data, or add "
        "--preprocessed",
        result.values.size(1), columns);
  }
  if (coded) {
    result.values = coded->encode(result);
    result.column_words.clear();
    result.column_types.clear();
    for (const auto column : coded->with_spikes()) {
      result.shape = {result.values.size(1)};
      if (!result.column_names.empty())
        result.column_names.push_back("spike of " + result.column_names[column]);
    }
  }
  transform_all(numeric_steps(steps), result, generator, in_place);
  if (steps.back().kind == "label") join_labels(steps.back(), result);
  return result;
}

Dataset Preprocessing::apply(const Dataset& data, uint64_t seed) const {
  return detail::apply_steps(*this, data, seed, /*in_place=*/false);
}

Tensor Preprocessing::invert(const Tensor& rows, bool directions) const {
  if (steps_.empty()) return rows.detach().cpu();
  auto x = rows.detach().to(torch::kCPU, torch::kDouble);
  Tensor label;
  if (steps_.back().kind == "label") {
    label = detail::Columns(steps_.back()).decode(x.slice(1, -1));
    x = x.slice(1, 0, -1);
  }
  for (const auto& step : std::views::reverse(steps_)) {
    if (step.kind == "columns" && !directions) x = detail::Columns(step).decode(x);
    if (step.kind == "threshold" || step.kind == "bernoulli") break;
    if (step.kind == "divide") x = x * step.settings.at("by");
    if (step.kind == "spins" && !directions) x = (x + 1) / 2;
    if (step.kind == "standardise") x = x * step.arrays.at("deviation");
    if (step.arrays.contains("backward")) x = x.mm(step.arrays.at("backward"));
    if (step.arrays.contains("mean") && !directions) x = x + step.arrays.at("mean");
  }
  return label.defined() ? torch::cat({x, label}, 1) : x;
}

}  // namespace harmonium

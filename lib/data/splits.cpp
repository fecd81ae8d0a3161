#include "data/splits.hpp"

#include "data/columns.hpp"
#include "data/named.hpp"
#include "data/raw_table.hpp"
#include "files/bytes.hpp"
#include "files/digest.hpp"
#include "model/layer.hpp"
#include "rows/chunks.hpp"
#include "rows/visible_data.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

/// Labels or weights that come from a file of their own belong to the training rows alone.
std::string inherit(const std::string& own, const std::string& training) {
  return !own.empty() || std::filesystem::exists(training.substr(0, training.rfind(':'))) ? own : training;
}

}  // namespace

using detail::derive_seed;
using detail::Stream;

Splits read_splits(const DataSpec& spec, uint64_t seed) {
  Splits splits{load_data(spec.source, spec.reading), {}, {}};
  const auto named = detail::find_named(spec.source);
  const auto held_out = [&](const std::string& name, std::string source, const std::string& labels,
                            const std::string& weights) {
    Dataset part;
    if (const auto fraction = detail::parse<double>(source)) {
      std::tie(splits.training, part) = split(splits.training, *fraction, seed);
      return part;
    }
    const bool disjoint = named && (named->split == "train" || (named->split == "full" && name == "test"));
    if (source.empty() && disjoint && std::ranges::count(named->set->splits, name) > 0)
      source = named->name + ":" + name;
    auto reading = spec.reading;
    reading.labels = inherit(labels, reading.labels);
    reading.weights = inherit(weights, reading.weights);
    return source.empty() || source == "none" ? part : load_data(source, reading);
  };
  splits.validation =
      held_out("validation", spec.validation, spec.validation_labels, spec.validation_weights);
  if (splits.training.weights.defined() && splits.validation.rows() > 0 &&
      !splits.validation.weights.defined()) {
    warn("the training rows have weights and the validation rows none; give them with --validation-weights");
  }
  splits.test = held_out("test", spec.test, spec.test_labels, "");
  return splits;
}

Splits preprocessed(const Preprocessing& preprocessing, Splits raw, uint64_t seed) {
  const auto apply = [&](Dataset& part, uint64_t own_seed) {
    if (part.rows() > 0) part = preprocessing.apply(part, own_seed);
  };
  apply(raw.training, seed);
  apply(raw.validation, derive_seed(seed, Stream::validation));
  apply(raw.test, derive_seed(seed, Stream::validation, 1));
  return raw;
}

namespace detail {

Splits read_training_splits(DataSpec spec, uint64_t seed) {
  spec.test = "none";
  return read_splits(spec, seed);
}

bool asks_for_preprocessing(const DataSpec& spec) {
  return spec.preprocessing_given ||
         spec.preprocessing != PreprocessingOptions{.patch_count = spec.preprocessing.patch_count};
}

Preprocessing fit_preprocessing(const DataSpec& spec, const Dataset& raw, const Layer& visible,
                                uint64_t seed) {
  auto options = spec.preprocessing;
  const auto named = asks_for_preprocessing(spec) ? std::nullopt : find_named(spec.source);
  if (!named || visible.empty() || spec.preprocessed || count_limit(visible.front().units))
    return Preprocessing::fit(raw, options, seed);
  const auto& units = visible.front().units;
  options = units.discrete() ? named->set->for_discrete : named->set->for_continuous;
  options.spins = units.support == "spin";
  options.patch_count = spec.preprocessing.patch_count;
  // Bare parameters meet the test split through steps that were fitted to the training split.
  return Preprocessing::fit(!options.whiten.empty() && named->split != "train" ? load_data(named->name) : raw,
                            options, seed);
}

Preprocessing fit_for_model(const DataSpec& spec, Dataset raw, const Layer& visible,
                            const TrainingDefaults& defaults, uint64_t seed) {
  std::vector<Preprocessing::Step> steps, last;
  if (spec.reading.lags > 0) last.push_back({"lags", {{"count", spec.reading.lags}}});
  if (defaults.reads_labels) {
    require_table(raw);
    std::string name = spec.reading.labels;
    if (!raw.labels.defined()) {
      name = raw.column_names.empty() ? "" : raw.column_names.back();
      warn("there are no --labels, so the last column is taken for them");
      raw = with_labels_from(raw, raw.values.size(1) - 1);
    }
    auto labels = label_column(raw);
    auto& step = last.emplace_back(
        fit_columns(labels, {.source = "", .kinds = {"0=category"}}, /*bin_numbers=*/false));
    step.kind = "label";
    Columns::keep_words(
        step, 1, {name.empty() || parse<int64_t>(name) || std::filesystem::exists(name) ? "label" : name});
  }
  if (defaults.reads_tables && spec.preprocessing != PreprocessingOptions())
    fail("this model bins each number in its own units; leave out the flags for preprocessing");
  if (spec.bins != 0 && !defaults.reads_tables)
    fail("--bins belongs to a model that bins numbers, such as table");
  const bool text = std::ranges::any_of(raw.column_words, [](const auto& words) { return !words.empty(); });
  if (defaults.reads_tables || text || !spec.kinds.empty()) {
    steps.push_back(fit_columns(raw, spec, defaults.reads_tables));
    raw.values = Columns(steps.front()).encode(raw);
    raw.column_words.clear();
  }
  const auto numeric = fit_preprocessing(spec, raw, defaults.reads_tables ? Layer() : visible, seed);
  for (const auto& part : {numeric.steps(), last}) steps.insert(steps.end(), part.begin(), part.end());
  return {steps, numeric.input_shape(), numeric.column_names()};
}

Preprocessing for_real_units(const Preprocessing& preprocessing, const Layer& visible) {
  const auto is_real = [](const Block& block) { return block.units.support == "real"; };
  if (visible.size() < 2 || std::ranges::all_of(visible, is_real)) return preprocessing;
  auto steps = preprocessing.steps();
  for (auto& step : steps) {
    if (step.kind != "standardise") continue;
    auto mean = step.arrays.at("mean").clone(), deviation = step.arrays.at("deviation").clone();
    for (int64_t first = 0; const auto& block : visible) {
      const auto end = first + block.units.count();
      if (!is_real(block)) mean.slice(0, first, end).zero_();
      if (has_steps(block.units)) deviation.slice(0, first, end).fill_(1);
      first = end;
    }
    step.arrays = {{"mean", mean}, {"deviation", deviation}};
  }
  const bool has_codes =
      std::ranges::any_of(visible, [](const Block& block) { return block.units.states > 1; });
  if (has_codes && find_step(preprocessing, "label") == nullptr &&
      find_step(preprocessing, "threshold") != nullptr)
    warn(
        "--binarise acts on every column, the codes of one-hot units too; binarise the file's other columns "
        "instead");
  return {steps, preprocessing.input_shape(), preprocessing.column_names()};
}

std::string checksum(const Dataset& data) {
  auto parts = data.pictures;
  parts.insert(parts.end(), {data.values, data.weights});
  std::string digests;
  for (const auto& part : parts) {
    if (!part.defined()) continue;
    digests += fmt::format("{}{}", part.sizes().vec(), digest(bytes_of(part.contiguous()), "SHA256"));
  }
  return digest(digests, "SHA256").substr(0, 16);
}

}  // namespace detail
}  // namespace harmonium

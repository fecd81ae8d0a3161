#include "data/splits.hpp"

#include <c10/util/accumulate.h>
#include <zlib.h>

#include "data/load.hpp"
#include "data/named.hpp"
#include "data/raw_table.hpp"
#include "data/suited_preprocessing.hpp"
#include "files/bytes.hpp"
#include "files/digest.hpp"
#include "files/staged_file.hpp"
#include "model/layer.hpp"
#include "rows/chunks.hpp"
#include "rows/row_stream.hpp"
#include "rows/visible_data.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

/// Labels or weights that come from a file of their own belong to the training rows alone.
std::string inherit(const std::string& own, const std::string& training) {
  return !own.empty() || detail::file_exists(training.substr(0, training.rfind(':'))) ? own : training;
}

/// As `split`, but the larger part takes over the memory of `data`, whose values are then spoilt.
std::pair<Dataset, Dataset> split_in_place(const Dataset& data, double fraction, uint64_t seed) {
  constexpr size_t worth_sparing = size_t{1} << 26U;
  if (!data.values.defined() || data.stream || data.values.nbytes() < worth_sparing ||
      !data.values.is_contiguous())
    return split(data, fraction, seed);
  auto numbers = data;
  numbers.values = torch::arange(data.rows());
  auto [kept, held_out] = split(numbers, fraction, seed);
  held_out.values = data.values.index_select(0, held_out.values);
  const auto rows = std::exchange(kept.values, data.values.slice(0, 0, kept.rows()));
  // The rows are in order, so none is overwritten before it has moved.
  for (int64_t first = 0; const auto& chunk : detail::row_chunks(kept.values)) {
    chunk.copy_(data.values.index_select(0, rows.narrow(0, first, chunk.size(0))));
    first += chunk.size(0);
  }
  return {kept, held_out};
}

}  // namespace

using detail::derive_seed;
using detail::Stream;

Splits read_splits(const DataSpec& spec, uint64_t seed) {
  Splits splits{spec.stream == "yes" ? detail::stream_data(spec.source, spec.reading, seed)
                                     : load_data(spec.source, spec.reading),
                {},
                {}};
  const auto named = detail::find_named(spec.source);
  const auto held_out = [&](const std::string& name, std::string source, const std::string& labels,
                            const std::string& weights) {
    Dataset part;
    if (const auto fraction = detail::parse<double>(source)) {
      std::tie(splits.training, part) = split_in_place(splits.training, *fraction, seed);
      return part;
    }
    const bool disjoint = named && (named->split == "train" || (named->split == "full" && name == "test"));
    if (source.empty() && disjoint && std::ranges::count(named->set->splits, name) > 0)
      source = named->name + ":" + name;
    auto reading = spec.reading;
    reading.sites = splits.training.sites;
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
  return detail::preprocessed(preprocessing, std::move(raw), seed, /*in_place=*/false);
}

Splits detail::preprocessed(const Preprocessing& preprocessing, Splits raw, uint64_t seed, bool in_place) {
  const auto apply = [&](Dataset& part, uint64_t own_seed) {
    if (part.rows() > 0) part = apply_steps(preprocessing, part, own_seed, in_place);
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

void hold_out(Splits& raw, DataSpec& spec, uint64_t seed) {
  if (!spec.validation.empty() || raw.validation.rows() > 0) return;
  const auto rows = all_rows(raw.training);
  // A few weighted rows are a table of counts, and not a sample.
  if (rows < (raw.training.weights.defined() ? 1000 : 20)) return;
  const auto count = std::clamp<int64_t>(rows / 10, std::min<int64_t>(rows / 5, 50), 5000);
  spec.validation = fmt::format("{:.3g}", static_cast<double>(count) / static_cast<double>(rows));
  std::tie(raw.training, raw.validation) =
      split_in_place(raw.training, parse<double>(spec.validation).value(), seed);
}

bool asks_for_preprocessing(const DataSpec& spec) {
  return spec.preprocessing_given ||
         spec.preprocessing != PreprocessingOptions{.patch_count = spec.preprocessing.patch_count};
}

Preprocessing fit_preprocessing(const DataSpec& spec, const Dataset& raw, const Layer& visible, uint64_t seed,
                                const TrainingDefaults& defaults) {
  const bool opts_in = defaults.input != TrainingDefaults::Input::as_given && !asks_for_preprocessing(spec) &&
                       !spec.preprocessed;
  auto options = spec.preprocessing;
  const auto named = asks_for_preprocessing(spec) ? std::nullopt : find_named(spec.source);
  if (!named || visible.empty() || spec.preprocessed || count_limit(visible.front().units))
    return opts_in ? fit_suited(raw, options, defaults, seed, spec.reading.reader)
                   : Preprocessing::fit(raw, options, seed, spec.reading.reader);
  const auto& units = visible.front().units;
  options = units.discrete() ? named->set->for_discrete : named->set->for_continuous;
  options.spins = low_state(units) < 0;
  options.patch_count = spec.preprocessing.patch_count;
  if (opts_in && !units.discrete()) return fit_suited(raw, options, defaults, seed, spec.reading.reader);
  // Bare parameters meet the test split through steps that were fitted to the training split.
  return Preprocessing::fit(!options.whiten.empty() && named->split != "train" ? load_data(named->name) : raw,
                            options, seed, spec.reading.reader);
}

Preprocessing for_real_units(const Preprocessing& preprocessing, const Layer& visible) {
  if (visible.size() < 2 || all_units(visible, is_real)) return preprocessing;
  auto steps = preprocessing.steps();
  for (auto& step : steps) {
    if (step.kind != "standardise") continue;
    auto mean = step.arrays.at("mean").clone(), deviation = step.arrays.at("deviation").clone();
    for (int64_t first = 0; const auto& block : visible) {
      const auto end = first + block.units.count();
      if (!is_real(block.units)) mean.slice(0, first, end).zero_();
      if (has_steps(block.units) || has_domain(block.units)) deviation.slice(0, first, end).fill_(1);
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
  return preprocessing.with_steps(steps);
}

std::string fingerprint(const std::vector<Dataset>& parts) {
  uint64_t sum = 0;
  for (const auto& part : parts) {
    if (!part.values.defined()) continue;
    constexpr int64_t most_columns = 64;
    for (const auto& chunk :
         row_chunks(part.values.slice(1, 0, std::nullopt, 1 + part.values.size(1) / most_columns))) {
      const auto x = chunk.to(torch::kCPU, torch::kDouble);
      const auto rows = x.index({~x.isnan().all(1)}).nan_to_num(1e300).contiguous();
      const auto bytes = bytes_of(rows);
      const size_t size = 8 * rows.size(1);
      for (size_t first = 0; first < bytes.size(); first += size)
        sum += crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data() + first), size);
    }
  }
  return fmt::format("{:08x}", sum % (uint64_t{1} << 32U));
}

bool is_training_file(const Preprocessing& steps, const Dataset& raw) {
  const auto& known = steps.origin().fingerprint;
  return !known.empty() && raw.values.defined() &&
         raw.values.size(1) >= c10::multiply_integers(steps.input_shape()) &&
         fingerprint({chosen_columns(steps, raw)}) == known;
}

std::string checksum(const Dataset& data) {
  auto parts = data.pictures;
  parts.insert(parts.end(), {data.values, data.weights});
  std::string digests = data.stream ? data.stream->checksum : "";
  for (const auto& part : parts) {
    if (!part.defined()) continue;
    digests += fmt::format("{}{}", part.sizes().vec(), digest(bytes_of(part.contiguous()), "SHA256"));
  }
  return digest(digests, "SHA256").substr(0, 16);
}

}  // namespace detail
}  // namespace harmonium

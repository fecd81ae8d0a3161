#include "run_inputs.hpp"

#include <ATen/Parallel.h>

#include "data/named.hpp"
#include "files/digest.hpp"
#include "harmonium/registry.hpp"
#include "inputs.hpp"
#include "model/trial_options.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium::cli {
namespace {

/// Of the raw values, so that it does not depend on the machine's arithmetic.
std::string checksum(const Dataset& data) {
  auto parts = data.pictures;
  parts.insert(parts.end(), {data.values, data.weights});
  std::string digests;
  for (const auto& part : parts) {
    if (!part.defined()) continue;
    digests += fmt::format("{}{}", part.sizes().vec(),
                           detail::digest(detail::bytes_of(part.contiguous()), "SHA256"));
  }
  return detail::digest(digests, "SHA256").substr(0, 16);
}

/// The raw training and validation data.
std::pair<Dataset, Dataset> read_both(const Arguments& arguments) {
  const auto raw = load_data(arguments.data, arguments.reading);
  auto source = arguments.validation;
  if (const auto fraction = detail::parse<double>(source)) return split(raw, *fraction, arguments.seed);
  auto reading = arguments.reading;
  // Labels or weights that come from a file of their own belong to the training rows alone.
  const auto inherit = [](const std::string& own, const std::string& training) {
    return !own.empty() || std::filesystem::exists(training.substr(0, training.rfind(':'))) ? own : training;
  };
  reading.labels = inherit(arguments.validation_labels, reading.labels);
  reading.weights = inherit(arguments.validation_weights, reading.weights);
  const auto named = detail::find_named(arguments.data);
  if (source.empty() && named && named->split == "train" &&
      std::ranges::count(named->set->splits, "validation") > 0) {
    source = named->name + ":validation";
  }
  return {raw, source.empty() || source == "none" ? Dataset() : load_data(source, reading)};
}

/// The model's visible units, before their number is known; empty if only the real size will do.
Layer kind_of_units(const Arguments& arguments) {
  try {
    const auto name = model_name(arguments);
    return make_model(name, detail::trial_options(name, {}))->visible_layer();
  } catch (const std::exception&) {
    return {};
  }
}

Options with_shape(Options options, const Dataset& data) {
  if (!options.has("shape")) options.set("shape", data.shape);
  return options;
}

}  // namespace

RunInputs::RunInputs(const Arguments& arguments) : objective_options(arguments.objective_options) {
  const auto [raw, raw_validation] = read_both(arguments);
  checksums_ = {{"data checksum", checksum(raw)}, {"validation checksum", checksum(raw_validation)}};
  if (arguments.params.empty()) {
    const auto preprocessing = fit_preprocessing(
        arguments, raw, detail::find_named(arguments.data) ? kind_of_units(arguments) : Layer());
    data = preprocessing.apply(raw, arguments.seed);
    saved = new_model(arguments, with_shape(arguments.model_options, data));
    saved.preprocessing = preprocessing;
  } else {
    saved = open_model(arguments, torch::kFloat);
    data = preprocess_for(saved, arguments, raw);
  }
  if (raw_validation.rows() > 0) {
    const bool ready = arguments.preprocessed && !arguments.params.empty();
    validation = ready ? raw_validation
                       : saved.preprocessing.apply(
                             raw_validation, detail::derive_seed(arguments.seed, detail::Stream::validation));
    constexpr int64_t most_patches = 10'000;
    if (validation.rows() != raw_validation.rows())
      validation = validation.select(torch::arange(std::min(most_patches, validation.rows())));
  }
  objective = make_objective(arguments.objective, *saved.model, objective_options);
}

Settings RunInputs::settings(const Arguments& arguments, const TrainOptions& options) const {
  Settings settings = checksums_;
  const auto set = [&](const std::string& name, auto&& value) {
    settings[name] = fmt::format("{}", std::forward<decltype(value)>(value));
  };
  set("model", saved.name);
  set("objective", arguments.objective);
  for (const auto& [name, value] : saved.options.used()) set("model." + name, value);
  for (const auto& [name, value] : objective_options.used()) set("objective." + name, value);
  set("init", arguments.params);
  set("data", arguments.data);
  set("validation", arguments.validation);
  set("transpose", arguments.reading.transpose);
  set("labels", arguments.reading.labels);
  set("weights", arguments.reading.weights);
  set("drop-columns", fmt::join(arguments.reading.drop_columns, ","));
  std::vector<std::string> steps;
  for (const auto& step : saved.preprocessing.steps()) {
    auto& text = steps.emplace_back(step.kind);
    for (const auto& [name, value] : step.settings) text += fmt::format(" {}={}", name, value);
  }
  set("preprocessing", fmt::join(steps, ", "));
  set("rows", data.rows());
  set("dtype", saved.model->tensor_options().dtype() == torch::kDouble ? "float64" : "float32");
  set("path", arguments.path);
  set("threads", at::get_num_threads());
  set("seed", options.seed);
  set("epochs", options.epochs);
  set("batch", options.batch);
  set("optimiser", options.optimiser);
  set("lr", options.learning_rate);
  set("momentum", options.momentum);
  set("weight-decay", options.weight_decay);
  set("schedule", options.schedule);
  set("average", options.average);
  set("freeze", fmt::join(std::set(options.frozen.begin(), options.frozen.end()), ","));
  set("patience", options.patience);
  set("lbfgs", options.lbfgs_iterations);
  return settings;
}

}  // namespace harmonium::cli

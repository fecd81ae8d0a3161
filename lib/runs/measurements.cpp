#include "runs/measurements.hpp"

#include <c10/util/accumulate.h>
#include <torch/utils.h>

#include "data/coded_columns.hpp"
#include "data/raw_table.hpp"
#include "derive/energy_structure.hpp"
#include "derive/enumerate.hpp"
#include "evaluation/rows.hpp"
#include "harmonium/autoencoder.hpp"
#include "harmonium/measurements.hpp"
#include "harmonium/sampled.hpp"
#include "model/modes.hpp"
#include "rows/chunks.hpp"
#include "samplers/mixture_form.hpp"
#include "training/measure.hpp"
#include "util/fail.hpp"

namespace harmonium {

std::optional<Tensor> detail::log_jacobians(const Preprocessing& preprocessing, const Dataset& ready,
                                            const Layer& visible) {
  const auto columns = c10::multiply_integers(preprocessing.input_shape());
  auto each = torch::zeros({columns}, torch::kDouble);
  double total = 0;
  for (const auto& step : preprocessing.steps()) {
    const auto& [kind, settings, arrays] = step;
    if (kind == "lags" ||
        (kind == "columns" &&
         (arrays.at("kinds") == static_cast<int>(Columns::Kind::binned)).any().item<bool>()))
      return std::nullopt;
    if (kind == "threshold" || kind == "bernoulli") return std::nullopt;
    if (kind == "columns") each -= Columns(step).scales().log();
    if (kind == "divide") each -= std::log(settings.at("by"));
    if (kind == "standardise") each -= arrays.at("deviation").log();
    if (!arrays.contains("forward")) continue;
    const auto gains = torch::linalg_svdvals(arrays.at("forward"));
    if ((gains > 1e-9 * gains.max()).sum().item<int64_t>() < columns) return std::nullopt;
    total += gains.log().sum().item<double>();
  }
  const bool holes = has_holes(ready) && !preprocessing.steps().empty();
  const auto counted = holes ? (~ready.values.slice(1, 0, columns).isnan()).to(each.options())
                             : torch::ones({1, columns}, each.options());
  // A whole point of a sphere or a simplex has one dimension fewer than it has columns.
  for (int64_t first = 0; const auto& [name, units, offset] : visible) {
    if (units.coordinates > 1 && first + units.count() <= columns) {
      const auto points = counted.narrow(1, first, units.count()).unflatten(1, {-1, units.coordinates});
      points.select(2, 0).sub_(points.prod(2));
    }
    first += units.count();
  }
  return (total + counted.mv(each)).expand({std::max<int64_t>(1, ready.rows())});
}

std::optional<double> detail::log_jacobian(const Preprocessing& preprocessing, const Dataset& ready,
                                           const Layer& visible) {
  const auto each = log_jacobians(preprocessing, ready, visible);
  return each ? std::optional(mean_of(*each, ready.weights).value) : std::nullopt;
}

std::string detail::describe_space(const Preprocessing& preprocessing) {
  std::vector<std::string> kinds;
  for (const auto& step : preprocessing.steps()) kinds.push_back(step.kind);
  return kinds.empty() ? "the raw data" : fmt::format("the preprocessed data ({})", fmt::join(kinds, ", "));
}

std::pair<Dataset, Dataset> detail::training_features(Model& model, const Dataset& training,
                                                      const Dataset& validation, uint64_t seed) {
  const auto codes = features(model, training);
  return validation.rows() > 0 ? std::pair(codes, features(model, validation)) : split(codes, 0.2, seed);
}

std::pair<Metrics, NamedTensors> measure_gradient(Model& model, Objective& objective, const Dataset& data,
                                                  uint64_t seed) {
  model.zero_grad();
  const auto metrics = detail::start_and_measure(model, objective, data, seed, detail::Pass::gradient);
  NamedTensors gradients;
  for (const auto& item : model.named_parameters())
    gradients[item.key()] = item->grad().defined() ? item->grad() : torch::zeros_like(item.value());
  model.zero_grad();
  return {metrics, gradients};
}

Tensor reconstructions(Model& model, const Dataset& data) {
  const detail::Evaluating evaluating(model);
  const detail::Decoding decoding(model);
  return detail::over_rows(model, data, [&](const Tensor& v) { return decoding.reconstructed(v); });
}

Estimate squared_error(const Model& model, const Dataset& data, const Tensor& reconstructed) {
  const detail::VisibleData rows(model, data);
  int64_t done = 0;
  const auto errors = detail::map_rows(reconstructed, [&](const Tensor& part) {
    const auto first = std::exchange(done, done + part.size(0));
    return (rows.batch(first, part.size(0)).values.cpu() - part).square().sum(1, true);
  });
  return detail::mean_of(errors, data.weights);
}

Tensor decoded(Model& model, const Dataset& codes) {
  const torch::NoGradGuard no_gradients;
  const detail::Evaluating evaluating(model);
  detail::require_table(codes);
  detail::require_finite(codes);
  if (codes.values.size(1) != width(model.hidden_layer())) {
    detail::fail("the codes have {} columns and the model has {} hidden ones; give what encode wrote",
                 codes.values.size(1), width(model.hidden_layer()));
  }
  const detail::Decoding decoding(model);
  std::vector<Tensor> parts;
  for (const auto& part : codes.values.split(detail::affordable_batch(model, 1000)))
    parts.push_back(decoding.decoded(part.to(model.tensor_options())).cpu());
  return torch::cat(parts);
}

DataLikelihood measure_likelihood(const ModelSpec& model, const DataSpec& data, LikelihoodOptions options,
                                  const std::string& base_source) {
  auto saved = open_model(model);
  // Annealing's own noise dwarfs float32's rounding, at half the cost.
  const bool anneals = options.method != "exact" &&
                       (options.method != "auto" ||
                        (!detail::enumerable(*saved.model) && !detail::has_mixture_form(*saved.model)));
  constexpr int64_t small_layer = 64;
  if (anneals && model.dtype.empty() && width(saved.model->visible_layer()) > small_layer)
    saved.model->to(torch::kFloat);
  const auto rows = load_for(saved, data, options.seed);
  if (!base_source.empty())
    options.base_data =
        prepare(saved, data, {load_data(base_source, detail::reading_for(saved.preprocessing, data.reading))},
                options.seed)
            .training;
  DataLikelihood result{log_likelihood(*saved.model, rows, options), rows.rows(),
                        detail::describe_space(saved.preprocessing)};
  if (const auto shift = detail::log_jacobian(saved.preprocessing, rows, saved.model->visible_layer());
      shift && !saved.preprocessing.steps().empty())
    result.raw = result.likelihood.log_likelihood.value + *shift;
  return result;
}

Classification measure_classification(const ModelSpec& model, const DataSpec& data,
                                      const ClassifierOptions& options, uint64_t seed) {
  auto saved = open_model(model, torch::kFloat);
  if (detail::find_step(saved.preprocessing, "label") != nullptr)
    detail::fail("the model's hidden units see the labels; use predict, which asks the model itself");
  auto sources = data;
  sources.reading = detail::reading_for(saved.preprocessing, data.reading);
  auto splits = read_splits(sources, seed);
  if (splits.test.rows() == 0)
    detail::fail("there are no test data; give --test, as a source or as a fraction of --data");
  for (const auto* part : {&splits.training, &splits.validation, &splits.test}) {
    if (part->rows() > 0 && !part->labels.defined())
      detail::fail(
          "some of the data have no labels; give --labels, and --validation-labels and --test-labels for "
          "separate files");
  }
  splits = prepare(saved, data, splits, seed);
  for (auto* part : {&splits.training, &splits.validation, &splits.test})
    *part = with_holes_drawn(*saved.model, *part, seed);
  const auto [training, validation] =
      detail::training_features(*saved.model, splits.training, splits.validation, seed);
  const auto classifier = fit_classifier(training, validation, options);
  return {classifier, classifier.error(features(*saved.model, splits.test)), splits.test.rows(),
          is_exact(*saved.model)};
}

}  // namespace harmonium

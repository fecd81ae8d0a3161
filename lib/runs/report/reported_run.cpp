#include "runs/report/reported_run.hpp"

#include <c10/util/ScopeExit.h>

#include "data/coded_columns.hpp"
#include "data/patches.hpp"
#include "data/raw_table.hpp"
#include "derive/derivation.hpp"
#include "derive/stack.hpp"
#include "harmonium/measurements.hpp"
#include "rows/chunks.hpp"
#include "rows/visible_data.hpp"
#include "runs/held_out.hpp"
#include "runs/run_inputs.hpp"
#include "samplers/mixture_form.hpp"
#include "samplers/step_costs.hpp"

namespace harmonium::detail {

ReportedRun::ReportedRun(const std::string& folder, const ReportSpec& spec, size_t position)
    : name(folder), index(position), settings(read_settings(folder)) {
  saved = open_model({.params = folder, .device = spec.device});
  curves = read_curves(folder);
  read_data(folder, spec);
}

bool ReportedRun::is_mixture_of_table() const {
  return Columns::of(saved.preprocessing) && has_mixture_form(model());
}

double ReportedRun::seconds_for_a_row(Quantity quantity) const {
  Derivation derivation(*energies_in(model()).front());
  return detail::seconds_for_a_row(derivation, is_stack(model()) ? Quantity::free_energy : quantity);
}

Tensor ReportedRun::samples(int64_t count, int64_t steps, uint64_t seed) const {
  constexpr int64_t leapfrog_steps = 20;
  if (sampler_method(model()) != "gibbs" && !has_mixture_form(model())) {
    steps /= 10;
    require_time_for_scores(static_cast<double>(count * steps * leapfrog_steps),
                            "run sample, or lower --steps");
  }
  return draw_samples(model(), {.count = count, .steps = steps, .start = data.test, .seed = seed}).v;
}

Dataset ReportedRun::affordable_rows(Quantity quantity, double passes, int64_t most) const {
  constexpr double patience = 20, least_rows = 10;
  const double rows = std::max(least_rows, patience / (passes * seconds_for_a_row(quantity)));
  return data.test.select(torch::arange(std::min({data.test.rows(), most, static_cast<int64_t>(rows)})));
}

void ReportedRun::require_density() const {
  if (const auto chains = short_chains_of(name); chains && only_makes_samples(chains->sampler))
    fail("left out, since its chains had too little noise for the energy to be a density of the data");
}

void ReportedRun::require_time_for_scores(double rows, const std::string& remedy) const {
  if (model().visible_layer().front().units.discrete()) return;
  const double minutes = rows * seconds_for_a_row(Quantity::score) / 60;
  if (minutes > 5) fail("left out, since it would take about {:.0f} minutes; {}", minutes, remedy);
}

void ReportedRun::keep_pictures(const Dataset& raw) {
  constexpr int64_t most_pictures = 3, longest_side = 160;
  const auto shape = picture_shape(saved.preprocessing.input_shape());
  pictures.clear();
  if (!shape || (raw.pictures.empty() && !picture_shape(raw.shape))) return;
  for (int64_t row = 0; row < std::min(most_pictures, raw.rows()); ++row) {
    auto picture = picture_of(raw, row, shape->front());
    for (const int64_t axis : {1, 2}) {
      const auto side = std::min(longest_side, picture.size(axis));
      picture = picture.narrow(axis, (picture.size(axis) - side) / 2, side);
    }
    pictures.push_back(picture.clone());
  }
}

void ReportedRun::read_data(const std::string& folder, const ReportSpec& spec) {
  namespace fs = std::filesystem;
  auto run = spec_of(settings);
  if (!run.model.params.empty()) run.data.reading.sites = saved.preprocessing.origin().sites;
  try {
    const auto back = c10::make_scope_exit([here = fs::current_path()] { fs::current_path(here); });
    fs::current_path(fs::path(folder) / settings["started in"]);
    data = read_splits(run.data, run.training.seed);
    if (checksum(data.training) != settings["data checksum"])
      fail("'{}' has changed since the run", run.data.source);
    if (!run.data.preprocessed || run.model.params.empty())
      keep_pictures(data.test.rows() > 0         ? data.test
                    : data.validation.rows() > 0 ? data.validation
                                                 : data.training);
    data = splits_of_run(run, saved, data);
  } catch (const std::exception& error) {
    data = {};
    data_note = fmt::format("none: {}. Give --data", message_of(error));
  }

  if (!spec.data.source.empty()) {
    const auto raw = load_data(spec.data.source, reading_for(saved.preprocessing, spec.data.reading));
    keep_pictures(spec.data.preprocessed ? Dataset() : raw);
    data.test = prepare(saved, spec.data, {raw}, spec.seed).training;
    data_note = spec.data.source;
    measures_training_rows = is_training_file(saved.preprocessing, raw);
  } else if (data.test.rows() > 0) {
    data_note = "the test split";
  } else if (data.validation.rows() > 0) {
    data.test = std::exchange(data.validation, {});
    data_note = "the validation rows";
  } else if (data.training.rows() > 0) {
    data.test = std::exchange(data.training, {});
    measures_training_rows = true;
    data_note = "the training rows, since none were held out";
  }
  constexpr int64_t most_rows = 10'000;
  if (data.test.rows() > most_rows) {
    data.test =
        data.test.select(torch::randperm(data.test.rows(), make_generator(spec.seed)).slice(0, 0, most_rows));
  }
  if (data.test.rows() == 0) return;
  observed = data.test.values;
  if (has_holes(data.test)) data_note += ", with missing cells drawn from the model";
  for (auto* part : {&data.training, &data.validation, &data.test})
    *part = with_holes_drawn(model(), *part, spec.seed);
  const VisibleData checked(model(), data.test);
  data_note += fmt::format(" ({} rows)", checked.rows());
}

}  // namespace harmonium::detail

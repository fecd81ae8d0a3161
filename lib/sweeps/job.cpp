#include "sweeps/job.hpp"

#include <ATen/Parallel.h>

#include <nlohmann/json.hpp>

#include "data/raw_table.hpp"
#include "runs/model_defaults.hpp"
#include "runs/run.hpp"
#include "sweeps/record.hpp"
#include "training/divergence.hpp"

namespace harmonium {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LikelihoodOptions, method, chains, temperatures)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ClassifierOptions, kind, penalties)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(MeasureOptions, loglik, classify, denoise_level, novelty_level)

namespace detail {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measure, name, options)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, folder, flags, data, placement, split, measures, test, test_labels,
                                   default_model, reader)

std::string Job::text() const { return nlohmann::json(*this).dump(); }
Job Job::from(const std::string& text) { return nlohmann::json::parse(text); }

bool carry_out(const Job& job, const Observer& observer) {
  auto flags = job.flags;
  flags.insert(flags.end(), job.placement.begin(), job.placement.end());
  auto run = parse_run(flags);
  run.out = job.folder;
  run.resume = true;
  run.data.reading.reader = job.reader;
  run.model.default_name = job.default_model;
  const bool testing = job.split != "validation";
  run.data.test = testing ? job.test : "none";
  run.data.test_labels = job.test_labels;
  at::set_num_threads(run.threads);

  auto record = CellRecord::read(job.folder);
  record.flags = job.flags;
  record.data = job.data;
  if (!record.trained) {
    record.write(job.folder);
    try {
      // A sweep that names the objective compares settings that were chosen by hand.
      const auto summary = train_with_auto_defaults(
          run, run.objective.empty() ? AutoDefaults::of(run) : AutoDefaults(), observer);
      if (!summary.finished) return false;
      record.trained = true;
      record.seconds = summary.training.history.back().seconds;
    } catch (const Diverged& error) {
      record.diverged = error.what();
    }
    record.write(job.folder);
    if (!record.trained) return true;
  }

  const auto saved = open_model({.params = job.folder, .device = run.model.device, .path = run.model.path});
  run = with_model_reading(run);
  run.data.reading = reading_for(saved.preprocessing, run.data.reading);
  auto chosen = read_settings(job.folder);
  run.data.stream = chosen["stream"];
  if (run.objective.empty()) {
    run.objective = chosen["objective"];
    run.data.validation = chosen["validation"];
  }
  const auto data = splits_of_run(run, saved, read_splits(run.data, run.training.seed));
  for (const auto& measure : job.measures) {
    Earlier earlier;
    const auto take = [&](const std::string& split, const Dataset& rows) {
      if (record.has(split, measure.key())) return;
      const auto key = measure.key();
      earlier.on_validation = {record.value("validation", key), record.error(key)};
      const auto [value, error] = value_of(measure, *saved.model, data, rows, run, earlier);
      record.values[split][key] = value;
      if (measure.name == "loglik") record.errors[key] = error;
      record.write(job.folder);
    };
    take("validation", data.validation);
    if (testing) take(job.split, data.test);
  }
  return true;
}

}  // namespace detail
}  // namespace harmonium

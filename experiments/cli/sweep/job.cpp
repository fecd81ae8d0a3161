#include "sweep/job.hpp"

#include "commands.hpp"
#include "evaluation/rows.hpp"
#include "harmonium/registry.hpp"
#include "inputs.hpp"
#include "process.hpp"
#include "sweep/record.hpp"
#include "training/divergence.hpp"

namespace harmonium::cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measure, name, flags)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, folder, flags, data, placement, split, measures, test, test_labels)

namespace {

constexpr auto variable_name = "HARMONIUM_SWEEP_JOB";

/// What a measure on the test data can reuse from the same measure on the validation data.
struct Earlier {
  double on_validation = NAN;
  std::optional<LinearClassifier> classifier;
};

double value_of(const Measure& measure, Model& model, const Splits& data, const Dataset& rows,
                const Arguments& run, Earlier& earlier) {
  if (!measure.is_command()) {
    const auto objective = measure.name == "loss"
                               ? make_objective(run.objective, model, run.objective_options)
                               : make_objective(measure.name, model);
    return harmonium::measure(model, *objective, rows, run.seed).at("loss");
  }
  auto a = measure.arguments();
  if (measure.name == "loglik") {
    // Only reverse annealing gives a log Z that depends on the rows.
    if (std::isfinite(earlier.on_validation) && a.likelihood.method != "raise") {
      return earlier.on_validation + detail::mean_free_energy(model, data.validation).value -
             detail::mean_free_energy(model, rows).value;
    }
    a.likelihood.seed = run.seed;
    a.likelihood.base_data = data.training;
    const auto result = log_likelihood(model, rows, a.likelihood);
    if (!result.warning.empty()) warn(result.warning);
    return result.log_likelihood.value;
  }
  if (measure.name == "classify") {
    if (!earlier.classifier) {
      earlier.classifier =
          fit_classifier(features(model, data.training), features(model, data.validation), a.classifier);
    }
    return 100 * earlier.classifier->error(features(model, rows)).value;
  }
  const NoiseOptions noise{.levels = {a.noise.levels.back()}, .seed = run.seed};
  return measure.name == "novelty" ? novelty(model, rows, noise).back().rise.value
                                   : denoise(model, rows, noise).back().mse.value;
}

}  // namespace

std::string Job::variable() const { return fmt::format("{}={}", variable_name, json(*this).dump()); }
Job Job::from(const std::string& variable) { return json::parse(variable.substr(variable.find('=') + 1)); }

std::optional<Job> assigned_job() {
  const char* text = std::getenv(variable_name);
  return text != nullptr ? std::optional(json::parse(text).get<Job>()) : std::nullopt;
}

int carry_out(const Job& job, const std::string& default_model) {
  Words words{"train", "--resume", "--out=" + job.folder};
  for (const auto* part : {&job.flags, &job.placement}) words.insert(words.end(), part->begin(), part->end());
  auto run = parse_words(words);
  run.default_model = default_model;
  run.test = job.test;
  run.test_labels = job.test_labels;
  set_up_process(run);

  auto record = CellRecord::read(job.folder);
  record.flags = job.flags;
  record.data = job.data;
  if (!record.trained) {
    record.write(job.folder);
    try {
      const auto outcome = train_command(run);
      if (outcome.status != 0) return outcome.status;
      record.trained = true;
      record.seconds = outcome.fields.at("seconds");
    } catch (const detail::Diverged& error) {
      record.diverged = error.what();
    }
    record.write(job.folder);
    if (!record.trained) return 0;
  }

  const auto saved = load_model(job.folder);
  saved.model->eval();
  saved.model->to(chosen_device(run));
  saved.model->force_general_path(run.path == "general");
  const bool testing = job.split != "validation";
  auto data = read_splits(run, testing);
  if (!run.preprocessed || run.params.empty()) data = preprocessed(saved.preprocessing, data, run.seed);
  for (const auto& measure : job.measures) {
    Earlier earlier;
    const auto take = [&](const std::string& split, const Dataset& rows) {
      if (record.has(split, measure.key())) return;
      earlier.on_validation = record.value("validation", measure.key());
      record.values[split][measure.key()] = value_of(measure, *saved.model, data, rows, run, earlier);
      record.write(job.folder);
    };
    take("validation", data.validation);
    if (testing) take(job.split, data.test);
  }
  return 0;
}

}  // namespace harmonium::cli

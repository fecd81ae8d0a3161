#include "runs/measurements.hpp"
#include "derive/stack.hpp"
#include "evaluation/rows.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/registry.hpp"
#include "runs/report/sections.hpp"
#include "samplers/mixture_form.hpp"

// The report's sections that measure the trained models.
namespace harmonium::detail {
namespace {

bool is_discrete(const ReportedRun& run) { return run.model().visible_layer().front().units.discrete(); }

/// One chart for discrete runs and one for continuous ones, since their levels of noise mean different
/// things.
std::array<Chart, 2> noise_charts(const std::string& title, const std::string& for_bits,
                                  const std::string& for_reals) {
  return {{{title, "Gaussian noise (standard deviation)", for_reals},
           {title, "units drawn anew (fraction)", for_bits}}};
}

Dataset first_rows(const Dataset& data, int64_t count) {
  return data.select(torch::arange(std::min(count, data.rows())));
}

/// The standard error comes from the spread between parts of the data.
Estimate loss_with_error(Model& model, const std::string& objective_name, const Dataset& data,
                         uint64_t seed) {
  const auto objective = make_objective(objective_name, model);
  std::vector<double> losses;
  std::vector<double> shares;
  for (const auto& rows : torch::arange(data.rows()).tensor_split(std::min<int64_t>(40, data.rows()))) {
    const auto part = data.select(rows);
    const auto share =
        part.weights.defined() ? part.weights.sum().item<double>() : static_cast<double>(part.rows());
    if (share == 0) continue;
    losses.push_back(measure(model, *objective, part, seed + losses.size()).at("loss"));
    shares.push_back(share);
  }
  return mean_of(torch::tensor(losses, torch::kDouble), torch::tensor(shares, torch::kDouble));
}

void add_likelihoods(Report& report) {
  report.page.section("Log-likelihood",
                      "Higher is better. The error is that of log Z, with any disagreement between "
                      "independent annealings; the finite number of rows adds its own.");
  ResultTable table{{"run", "method", "log-likelihood (nats per row)", "error from the rows", "log Z",
                     "effective chains", "space"}};
  report.for_each_energy([&](const ReportedRun& run) {
    run.require_density();
    auto options = report.spec.likelihood;
    options.seed = report.spec.seed;
    options.on_progress = report.observer.on_progress;
    options.base_data = run.data.training;
    constexpr double scores_in_a_step = 2 * 8;  // from two bases
    const bool exact = has_mixture_form(run.model());
    if (!exact)
      run.require_time_for_scores(
          scores_in_a_step *
              static_cast<double>(options.chains * (options.temperatures > 0 ? options.temperatures : 2000)),
          "run loglik, or lower --temperatures");
    options.method = "auto";
    auto rows = run.data.test;
    if (exact) rows.values = run.observed;  // Its holes are summed out.
    const auto result = log_likelihood(run.model(), rows, options);
    table.rows.push_back({run.name, result.method, result.log_likelihood,
                          fmt::format("{:.2g}", result.row_error), result.log_z,
                          result.effective_sample_size > 0 ? std::round(result.effective_sample_size) : NAN,
                          describe_space(run.saved.preprocessing)});
    if (!result.warning.empty()) report.page.note(fmt::format("{}: {}.", run.name, result.warning));
  });
  report.page.table("log-likelihood", table);
}

void add_losses(Report& report) {
  report.page.section(
      "Cross-evaluation",
      "Each model's loss per row under objectives that it may not have been trained by. Lower is better.");
  ResultTable table{{"run"}};
  std::vector<std::map<std::string, Estimate>> losses;
  report.for_each_measured([&](const ReportedRun& run) {
    if (run.is_mixture_of_table()) return;
    run.require_density();
    const auto routes = explain(*energies_in(run.model()).front()).routes;
    const auto suitable = objective_names(run.model());
    const bool fast = routes.at(is_discrete(run) ? "flip_differences" : "score_terms").path == "fast";
    const auto data = run.affordable_rows(
        is_discrete(run) ? Quantity::flip_differences : Quantity::score_terms, 1, fast ? 10'000 : 200);
    std::map<std::string, Estimate> found;
    for (const std::string name : {"pl", "rm", "sm", "dsm", "ae"}) {
      if (std::ranges::count(suitable, name) == 0) continue;
      found[name] = loss_with_error(run.model(), name, data, report.spec.seed);
      if (std::ranges::count(table.header, name) == 0) table.header.push_back(name);
    }
    table.rows.push_back({run.name});
    losses.push_back(found);
  });
  for (size_t row = 0; row < losses.size(); ++row) {
    for (auto name = table.header.begin() + 1; name != table.header.end(); ++name) {
      table.rows[row].push_back(losses[row].contains(*name) ? ResultTable::Cell(losses[row].at(*name)) : "");
    }
  }
  report.page.table("cross-evaluation", table);
}

void add_classification(Report& report) {
  report.page.section(
      "Classification",
      "Linear classifiers on the hidden units' means, with the penalty chosen on validation rows.");
  ResultTable table{{"run", "classifier", "error (%)", "penalty", "validation error (%)"}};
  report.for_each_measured([&](const ReportedRun& run) {
    const auto& data = run.data;
    if ((!data.training.labels.defined() && !data.test.labels.defined()) ||
        run.model().hidden_layer().empty())
      return;
    if (!data.training.labels.defined() || !data.test.labels.defined())
      throw Error(
          "this needs labelled training rows and other labelled rows to measure; give --data with --labels");
    const auto [training, validation] = training_features(
        run.model(), first_rows(data.training, 60'000),
        data.validation.labels.defined() ? first_rows(data.validation, 10'000) : Dataset(), report.spec.seed);
    const auto test = features(run.model(), data.test);
    for (const auto* kind : {"svm", "logistic"}) {
      const auto classifier = fit_classifier(training, validation, {kind});
      table.rows.push_back({run.name, kind, percent(classifier.error(test)), classifier.penalty,
                            std::round(1e4 * classifier.validation_error) / 100});
    }
  });
  report.page.table("classification", table);
}

void add_denoising(Report& report) {
  report.page.section(
      "Denoising",
      "Corrupted rows against the clean ones, in the model's own space: as they are (noisy), after one "
      "mean-field step (reconstruction), and at the most probable clean row (map).");
  auto charts = noise_charts("Denoising", "mean squared error (per unit)", "PSNR (dB)");
  report.for_each_measured([&](const ReportedRun& run) {
    run.require_density();
    const std::vector<std::string> methods{"reconstruction", "map", "noisy"};
    std::vector<Chart::Series> lines;
    for (const auto& method : methods)
      lines.push_back({fmt::format("{}, {}", run.name, method), {}, {}, run.index, lines.size()});
    for (const auto& result :
         denoise(run.model(), run.affordable_rows(Quantity::free_energy, is_discrete(run) ? 20 : 300, 2000),
                 {.seed = report.spec.seed})) {
      auto& line = lines[std::ranges::find(methods, result.method) - methods.begin()];
      line.x.push_back(result.level);
      line.y.push_back(is_discrete(run) ? result.mse : result.psnr);
    }
    std::ranges::copy_if(lines, std::back_inserter(charts[is_discrete(run) ? 1 : 0].series),
                         [](const auto& line) { return !line.x.empty(); });
  });
  report.page.chart("denoising-continuous", charts[0]);
  report.page.chart("denoising-discrete", charts[1]);
}

void add_novelty(Report& report) {
  report.page.section("Novelty",
                      "How far the free energy rises when rows are corrupted. A steeper rise tells them from "
                      "clean rows more easily.");
  auto charts =
      noise_charts("Free energy against noise", "rise in free energy (nats)", "rise in free energy (nats)");
  report.for_each_energy([&](const ReportedRun& run) {
    Chart::Series line{run.name, {}, {}, run.index};
    for (const auto& result : novelty(run.model(), run.affordable_rows(Quantity::free_energy, 7, 10'000),
                                      {.seed = report.spec.seed})) {
      line.x.push_back(result.level);
      line.y.push_back(result.rise);
    }
    charts[is_discrete(run) ? 1 : 0].series.push_back(line);
  });
  report.page.chart("novelty-continuous", charts[0]);
  report.page.chart("novelty-discrete", charts[1]);
}

const bool reports_measurements =
    register_section(100, "loglik", add_likelihoods) && register_section(110, "losses", add_losses) &&
    register_section(120, "classify", add_classification) &&
    register_section(130, "denoise", add_denoising) && register_section(140, "novelty", add_novelty);

}  // namespace
}  // namespace harmonium::detail

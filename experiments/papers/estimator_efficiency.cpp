#include "estimator_efficiency.hpp"

#include <harmonium/statistics.hpp>

namespace harmonium::papers {
namespace {

constexpr int64_t spins = 5, rows = 1'000'000;

/// Couplings and fields are the same standard normal numbers at each scale, times that scale.
std::shared_ptr<Model> boltzmann_machine(double scale) {
  const auto model = make_model("ising", {{"shape", spins}});
  model->to(torch::kDouble);
  auto generator = make_generator(0);
  const auto J = torch::randn({spins, spins}, generator, torch::kDouble).triu(1);
  model->named_parameters()["J"].detach().copy_(scale * (J + J.t()));
  model->named_parameters()["field"].detach().copy_(scale * torch::randn({spins}, generator, torch::kDouble));
  return model;
}

/// The number of rows times the mean squared error of a coupling, for each of some fits to fresh rows.
std::vector<double> errors_of_fits(double scale, const std::string& objective, int repeats) {
  const auto truth = boltzmann_machine(scale);
  const auto states = states_or_samples(*truth, 0);
  auto generator = make_generator(1);
  std::vector<double> errors;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    auto data = states;
    data.weights = torch::multinomial(states.weights, rows, true, generator)
                       .bincount({}, states.rows())
                       .to(torch::kDouble);
    const auto model = boltzmann_machine(scale);
    train(*model, *make_objective(objective, *model), data,
          {.epochs = 0, .initialise = false, .lbfgs_iterations = 200, .self_check = false});
    const auto gap = model->named_parameters()["J"] - truth->named_parameters()["J"];
    errors.push_back(rows * gap.triu(1).square().sum().item<double>() / (spins * (spins - 1) / 2.0));
  }
  return errors;
}

}  // namespace

void estimator_efficiency(Study& study) {
  study.page.section(
      "Efficiency of the estimators",
      "A Boltzmann machine of five spins, whose couplings and fields are normal with the deviation 'scale'. "
      "The efficiency is beside maximum likelihood. The variance is that of a coupling, times the number of "
      "rows: as the sandwich predicts it, and over repeated fits to a million rows each.");
  const int repeats = study.choose(200, 50, 10);
  ResultTable table{{"case", "efficiency", "worst direction", "predicted variance", "variance of the fits"}};
  Chart chart{"Efficiency as the couplings grow", "scale of the couplings", "efficiency"};
  for (const std::string objective : {"pl", "rm", "mpf", "gsm"}) {
    Chart::Series line{.name = objective, .colour = chart.series.size()};
    for (const double scale : study.choose<std::vector<double>>({0.1, 0.2, 0.3, 0.4, 0.5}, {0.2})) {
      const auto model = boltzmann_machine(scale);
      const auto found = efficiency(*model, *make_objective(objective, *model), states_or_samples(*model, 0));
      const auto name = fmt::format("{} at {}", objective, scale);
      const std::vector<double> errors =
          Study::remembered(study.folder() / fmt::format("fits-{}-{}-{}.json", objective, scale, repeats),
                            [&] { return errors_of_fits(scale, objective, repeats); });
      table.rows.push_back({name, found.overall, found.worst,
                            found.variances.at("J").sum().item<double>() / (spins * (spins - 1)),
                            mean_with_error(errors)});
      line.x.push_back(scale);
      line.y.push_back({found.overall, 0});
    }
    chart.series.push_back(line);
  }
  study.page.table("efficiency", table);
  study.page.chart("efficiency-curves", chart);
}

}  // namespace harmonium::papers

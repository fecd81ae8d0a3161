#include "rbm_measures.hpp"

namespace harmonium::papers {
namespace {

/// `measure` of a run's model and its preprocessed data, kept in the run's folder.
json measured(const Path& run, const std::string& name, const Splits& raw,
              const std::function<json(Model&, const Splits&, uint64_t seed)>& measure) {
  return Study::remembered(run / (name + ".json"), [&] {
    const auto saved = load_model(run);
    const auto seed = seed_of(run);
    return measure(*saved.model, preprocessed(saved.preprocessing, raw, seed), seed);
  });
}

}  // namespace

Estimate reverse_annealing(const std::vector<Path>& runs, const Splits& raw, int64_t temperatures) {
  const auto anneal = [&](Model& model, const Splits& data, uint64_t seed) {
    return log_likelihood(
               model, data.test,
               {.method = "raise", .temperatures = temperatures, .base_data = data.training, .seed = seed})
        .log_likelihood.value;
  };
  const auto name = fmt::format("reverse-ais-{}", temperatures);
  return mean_over_runs(runs, [&](const Path& run) { return number(measured(run, name, raw, anneal)); });
}

Chart::Series against_noise(Chart::Series line, const std::string& task, double level_of_sweep,
                            const Sweep& sweep, const Splits& raw) {
  const auto best = sweep.best(task);
  line.x = NoiseOptions().levels;
  for (const double level : line.x) {
    const auto at_level = [&](Model& model, const Splits& data, uint64_t seed) {
      const NoiseOptions noise{.levels = {level}, .seed = seed};
      return task == "denoise" ? denoise(model, data.test, noise).back().mse.value
                               : novelty(model, data.test, noise).back().rise.value;
    };
    const auto of_run = [&](const Path& run) {
      return number(measured(run, fmt::format("{}-{}", task, level), raw, at_level));
    };
    line.y.push_back(level == level_of_sweep ? best.test : mean_over_runs(best.runs, of_run));
  }
  return line;
}

double bits_in_a_filter(const Path& run) {
  const auto squares = load_model(run).model->named_parameters()["W"].detach().to(torch::kDouble).square();
  return (squares.sum(0).square() / squares.square().sum(0)).median().item<double>();
}

}  // namespace harmonium::papers

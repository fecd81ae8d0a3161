// Marlin, Swersky, Chen and de Freitas, "Inductive Principles for Restricted Boltzmann Machine Learning"
// (2010).
#include "derive/enumerate.hpp"
#include "files/npy.hpp"
#include "report/tiles.hpp"
#include "study.hpp"

namespace harmonium::papers {
namespace {

const Words methods{"cd", "sml", "rm", "pl"};

std::string rbm_keys(const Study& study, const std::string& method) {
  return fmt::format("model = 'rbm'\nhidden = {}\nobjective = '{}'\n", study.choose(500, 4), method);
}

/// The paper's first search: SGD's settings, by each method's own loss on a subset. Returns them as keys.
std::string search_optimiser(Study& study, const std::string& set, const std::string& method,
                             const cli::Splits& data) {
  const auto subset = [&](const Dataset& rows, const char* name) {
    const auto file = study.folder() / fmt::format("{}-{}-subset.npy", set, name);
    const auto chosen = torch::randperm(rows.rows(), make_generator(0)).slice(0, 0, 1000);
    detail::write_file(file, detail::format_npy(rows.values.index_select(0, chosen)));
    return json(file.string()).dump();
  };
  const auto grid = study.choose<std::string>(
      "lr = [1e-4, 1e-3, 1e-2, 0.1, 1]\nmomentum = [0, 0.3, 0.5, 0.8]\naverage = [true, false]",
      "lr = [0.1]\nmomentum = [0]\naverage = [true]");
  const auto best = study
                        .sweep(fmt::format("{}-{}-optimiser", set, method),
                               fmt::format("{}data = {}\nvalidation = {}\nbinarise = true\noptimiser = "
                                           "'sgd'\nepochs = {}\n[grid]\n{}\n",
                                           rbm_keys(study, method), subset(data.training, "training"),
                                           subset(data.validation, "validation"), study.choose(100, 1), grid))
                        .result({{"measure", "loss"}});
  std::string keys = "optimiser = 'sgd'\n";
  for (const auto* key : {"lr", "momentum", "average"})
    keys += fmt::format("{} = {}\n", key, best.at(key).get<std::string>());
  return keys;
}

/// Means over the runs, at each level of noise.
template <typename Measure>
Chart::Series against_noise(const std::string& method, size_t colour, const std::vector<Path>& runs,
                            const Dataset& raw, const Measure& measure) {
  Chart::Series line{method, NoiseOptions().levels, {}, colour};
  for (const double level : line.x) {
    std::vector<double> values;
    for (const auto& run : runs) {
      const auto saved = load_model(run);
      values.push_back(measure(*saved.model, saved.preprocessing.apply(raw), NoiseOptions{{level}}));
    }
    line.y.push_back(mean_over_seeds(values));
  }
  return line;
}

void compare_methods(Study& study, const std::string& set) {
  const auto data = study.load(set);
  const int epochs = study.choose(100, 2);
  study.page.section(set,
                     "Test values, as means and standard errors over the seeds. Each task has its own weight "
                     "decay, chosen on the validation data.");
  ResultTable results{{"method", "error (%)", "log-likelihood by AIS (nats)", "by reverse AIS",
                       "denoising MSE at 50%", "rise in free energy at 50%", "seconds an epoch"}};
  ResultTable settings{{"method", "optimiser", "decay for classify", "loglik", "denoise", "novelty"}};
  Chart denoising{"Denoising", "bits drawn anew (fraction)", "mean squared error"};
  Chart rises{"Novelty", "bits drawn anew (fraction)", "rise in free energy (nats)"};
  for (size_t colour = 0; const auto& method : methods) {
    const auto name = fmt::format("{}-{}", set, method);
    auto optimiser = search_optimiser(study, set, method, data);
    const auto keys =
        fmt::format("{}{}{}epochs = {}\nlbfgs = {}\n", study.data_keys(set), rbm_keys(study, method),
                    optimiser, epochs, method == "rm" || method == "pl" ? study.choose(100, 1) : 0);
    const auto annealing = fmt::format("[loglik]\ntemperatures = {}\n", study.choose(20'000, 20));
    const auto sweep = study.sweep(
        name,
        fmt::format(
            "{}[grid]\nweight-decay = [{}]\n{}measure = ['classify', 'loglik', 'denoise', 'novelty']\n{}",
            keys, study.choose<std::string>("1e-5, 1e-4, 1e-3", "1e-4"), study.sweep_table(5), annealing));
    const auto best = [&](const char* task) { return sweep.result({{"measure", task}}); };
    const auto decay = [&](const char* task) { return best(task).at("weight-decay").get<std::string>(); };
    const auto reverse =
        study.sweep(name + "-reverse",
                    fmt::format("{}[grid]\nweight-decay = [{}]\n{}measure = 'loglik'\n{}method = 'raise'\n",
                                keys, decay("loglik"), study.sweep_table(5), annealing),
                    name);
    const auto denoisers = sweep.runs(best("denoise"));
    std::vector<double> seconds;
    for (const auto& run : denoisers) seconds.push_back(curve(run, "seconds").at(epochs) / epochs);
    results.rows.push_back({method, test_value(best("classify")), test_value(best("loglik")),
                            test_value(reverse.result({{"measure", "loglik"}})), test_value(best("denoise")),
                            test_value(best("novelty")), mean_over_seeds(seconds)});
    std::ranges::replace(optimiser, '\n', ' ');
    settings.rows.push_back(
        {method, optimiser, decay("classify"), decay("loglik"), decay("denoise"), decay("novelty")});
    denoising.series.push_back(against_noise(method, colour, denoisers, data.test,
                                             [](auto&&... all) { return denoise(all...).back().mse.value; }));
    rises.series.push_back(against_noise(method, colour++, sweep.runs(best("novelty")), data.test,
                                         [](auto&&... all) { return novelty(all...).back().rise.value; }));
    if (denoisers.empty()) continue;
    const auto saved = load_model(denoisers.front());
    study.page.picture(
        name + "-filters", method,
        detail::draw_filters(saved, to_batch(*saved.model, saved.preprocessing.apply(data.test)).values)
            .at("W"));
  }
  study.page.table(set, results);
  study.page.table(set + "-settings", settings);
  study.page.chart(set + "-denoising", denoising);
  study.page.chart(set + "-novelty", rises);
}

/// Six of the 512 states weigh 1 and the rest ε. The likelihood is of those same weighted states.
void nine_bits(Study& study) {
  study.page.section("Nine bits",
                     "Ten hidden units, fitted by L-BFGS to a distribution that is known exactly. Each seed "
                     "picks its own six states.");
  Chart chart{"Likelihood as states grow rare", "log₁₀ ε", "negative log-likelihood (nats)"};
  for (const std::string method : {"gsm", "ml"}) {
    auto& line = chart.series.emplace_back(Chart::Series{
        method, study.choose<std::vector<double>>({-4, -5, -6, -7, -8}, {-4}), {}, chart.series.size()});
    for (const double exponent : line.x) {
      std::vector<double> values;
      for (uint64_t seed = 0; seed < study.choose<uint64_t>(5, 1); ++seed) {
        values.push_back(Study::remembered(
            study.folder() / "nine-bits" / fmt::format("{}{}-{}.json", method, exponent, seed), [&] {
              torch::manual_seed(seed);
              const auto model = make_model("rbm", {{"columns", 9}, {"hidden", 10}});
              model->to(torch::kDouble);
              Dataset states(detail::enumerate_states(model->visible_layer(), 0, 512, torch::kDouble));
              states.weights = torch::full({512}, std::pow(10, exponent), torch::kDouble)
                                   .index_fill_(0, torch::randperm(512).slice(0, 0, 6), 1);
              train(*model, *make_objective(method, *model), states,
                    {.epochs = 0, .lbfgs_iterations = study.choose(1000, 10), .seed = seed});
              return -log_likelihood(*model, states).log_likelihood.value;
            }));
      }
      line.y.push_back(mean_over_seeds(values));
    }
  }
  study.page.chart("nine-bits", chart);
}

}  // namespace
}  // namespace harmonium::papers

int main(int argc, char** argv) {
  using namespace harmonium::papers;
  Study::Parts parts{{"nine-bits", nine_bits}};
  for (const std::string set : {"20news", "silhouettes", "mnist"})
    parts.emplace_back(set, [set](Study& study) { compare_methods(study, set); });
  return Study::run(argc, argv, "Marlin et al. (2010): inductive principles for RBMs", parts);
}

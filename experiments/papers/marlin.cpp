// Marlin, Swersky, Chen and de Freitas, "Inductive Principles for Restricted Boltzmann Machine Learning"
// (2010).
#include "rbm_measures.hpp"

namespace harmonium::papers {
namespace {

const Words methods{"cd", "sml", "rm", "pl"};
const Words tasks{"classify", "loglik", "denoise", "novelty"};
constexpr double denoising_level = 0.2, novelty_level = 0.5;
constexpr std::string_view classifier_table =
    "[classify]\npenalties = [3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4]\n";

std::string rbm_keys(const Study& study) {
  return fmt::format("model = 'rbm'\nhidden = {}\n", study.choose(500, 4));
}
bool is_exact(const std::string& method) { return method == "rm" || method == "pl"; }
int64_t temperatures(const Study& study) { return study.choose(20'000, 5000, 20); }

/// The paper's first search: the settings with which SGD makes each method's own loss least on a subset. It
/// asks only how well SGD optimises, so it scores the rows that it trains on. So short a run is still
/// descending, and an average only lags behind it, so averaging is set as the paper reports.
Sweep optimiser_sweep(Study& study, const std::string& set, const std::string& method,
                      const Dataset& training) {
  // A folder may hold a search under this name, which scores held-out rows. Its full runs depend on it.
  const auto held_out = fmt::format("{}-{}-optimiser", set, method);
  if (std::filesystem::exists(study.folder() / (held_out + ".toml"))) return study.resume(held_out);

  const auto subset = study.folder() / (set + "-training-subset.npy");
  const auto chosen = torch::randperm(training.rows(), make_generator(0)).slice(0, 0, 1000);
  save_npy(subset, training.values.index_select(0, chosen));
  const auto grid = fmt::format("lr = [{}]\nmomentum = [{}]\naverage = [{}]",
                                study.choose<std::string>("1e-4, 1e-3, 1e-2, 0.1, 1", "1e-2, 0.1, 1", "0.1"),
                                study.choose<std::string>("0, 0.3, 0.5, 0.8", "0, 0.8", "0"), method != "cd");
  return study.sweep(
      fmt::format("{}-{}-subset", set, method),
      fmt::format("{0}objective = '{1}'\ndata = {2}\nvalidation = {2}\nbinarise = true\noptimiser = "
                  "'sgd'\nepochs = {3}\n[grid]\n{4}\n",
                  rbm_keys(study), method, json(subset.string()).dump(), study.choose(100, 1), grid));
}

std::string optimiser_keys(const Selection& best) {
  std::string keys = "optimiser = 'sgd'\n";
  for (const auto* key : {"lr", "momentum", "average"})
    keys += fmt::format("{} = {}\n", key, best.setting.at(key));
  return keys;
}

/// The paper stops at 1e-3, but validation then chooses that edge, above all after L-BFGS. On MNIST --trim
/// has time for one decay: that which gave the method its least validation error.
std::string weight_decays(const Study& study, bool large, const std::string& method) {
  static const std::map<std::string, std::string> best_on_mnist{
      {"cd", "1e-3"}, {"sml", "1e-3"}, {"rm", "3e-3"}, {"pl", "1e-2"}};
  std::string full = "1e-5, 1e-4, 1e-3, 1e-2";
  if (is_exact(method)) full += large ? ", 3e-3, 0.1" : ", 0.1";
  return study.choose(full, large ? best_on_mnist.at(method) : "1e-4, 1e-3, 1e-2", "1e-4");
}

/// The second search, for each task's weight decay, and the runs that are reported. Denoisers are chosen at
/// 20% noise, since at 50% on sparse rows it pays to ignore the input.
Sweep full_runs(Study& study, const std::string& set, const std::string& method,
                const std::string& optimiser) {
  const bool large = set == "mnist";
  return study.sweep(
      fmt::format("{}-{}", set, method),
      fmt::format(
          "{}{}objective = '{}'\n{}epochs = {}\nlbfgs = {}\n[grid]\nweight-decay = [{}]\n{}measure = {}\n"
          "[loglik]\ntemperatures = {}\n{}[denoise]\nlevels = [{}]\n[novelty]\nlevels = [{}]\n",
          study.data_keys(set), rbm_keys(study), method, optimiser, study.choose(100, 2),
          is_exact(method) ? study.choose(100, large ? 20 : 100, 1) : 0, weight_decays(study, large, method),
          study.sweep_table(set, 5, large ? 2 : 3, /*trim_searches=*/!large), tasks, temperatures(study),
          classifier_table, denoising_level, novelty_level));
}

void compare_methods(Study& study, const std::string& set) {
  const auto data = study.load(set);
  study.page.section(set,
                     "Test values, as means and standard errors over the seeds. The settings were chosen on "
                     "the validation data.");
  ResultTable results{{"method", "error (%)", "log-likelihood by AIS (nats)", "by reverse AIS",
                       "denoising MSE at 20%", "at 50%", "rise in free energy at 50%", "bits in a filter"}};
  ResultTable settings{{"method", "optimiser", "decay for classify", "loglik", "denoise", "novelty"}};
  Chart denoising{"Denoising", "bits drawn anew (fraction)", "mean squared error"};
  Chart rises{"Novelty", "bits drawn anew (fraction)", "rise in free energy (nats)"};
  for (size_t colour = 0; const auto& method : methods) {
    auto optimiser = optimiser_keys(optimiser_sweep(study, set, method, data.training).best());
    const auto sweep = full_runs(study, set, method, optimiser);
    const auto best = [&](const std::string& task) { return sweep.best(task); };
    const auto denoisers = best("denoise").runs;
    denoising.series.push_back(
        against_noise({.name = method, .colour = colour}, "denoise", denoising_level, sweep, data));
    rises.series.push_back(
        against_noise({.name = method, .colour = colour++}, "novelty", novelty_level, sweep, data));
    results.rows.push_back({method, best("classify").test, best("loglik").test,
                            reverse_annealing(best("loglik").runs, data, temperatures(study)),
                            best("denoise").test, denoising.series.back().y.back(), best("novelty").test,
                            mean_over_runs(denoisers, bits_in_a_filter)});
    std::ranges::replace(optimiser, '\n', ' ');
    settings.rows.push_back({method, optimiser});
    for (const auto& task : tasks) settings.rows.back().emplace_back(best(task).setting.at("weight-decay"));
    if (denoisers.empty()) continue;
    const auto saved = load_model(denoisers.front());
    study.page.picture(
        fmt::format("{}-{}-filters", set, method), method,
        draw_filters(saved, to_batch(*saved.model, saved.preprocessing.apply(data.test)).values).at("W"));
  }
  study.page.table(set, results);
  study.page.table(set + "-settings", settings);
  study.page.chart(set + "-denoising", denoising);
  study.page.chart(set + "-novelty", rises);
}

/// Past the paper: SML on the centred energy, with a learning rate that decays to zero.
void tuned_likelihood(Study& study, const std::string& set) {
  const bool large = set == "mnist";
  const auto grid = study.choose<std::string>(
      "lr = [0.02, 0.05, 0.1]\nweight-decay = [1e-4, 1e-3, 3e-3]\nobjective.k = [1, 5]",
      large ? "lr = [0.1]\nweight-decay = [1e-4]\nobjective.k = [1]"
            : "lr = [0.05]\nweight-decay = [1e-3]\nobjective.k = [5]",
      "lr = [0.05]\nweight-decay = [1e-3]\nobjective.k = [1]");
  // The best-known likelihoods on MNIST are of pixels drawn by their grey level.
  const auto sweep =
      study.sweep(set + "-tuned",
                  fmt::format("{}{}model = 'centred-rbm'\nhidden = {}\nobjective = 'sml'\noptimiser = "
                              "'sgd'\nschedule = 'cosine'\nepochs = {}\n"
                              "[grid]\n{}\n{}measure = 'loglik'\n[loglik]\ntemperatures = {}\n",
                              study.data_keys(set), large ? "binarise = 'random'\n" : "",
                              study.choose(500, 4), study.choose(large ? 40 : 200, 2), grid,
                              study.sweep_table(set, 5, 2, /*trim_searches=*/false), temperatures(study)));
  const auto best = sweep.best("loglik");
  const auto setting = [&](const char* key) { return best.setting.at(key); };
  study.page.section(set + ", tuned", "The test log-likelihood of a centred RBM by SML, in nats.");
  study.page.table(set + "-tuned",
                   {{"learning rate", "weight decay", "Gibbs steps", "by AIS", "by reverse AIS"},
                    {{setting("lr"), setting("weight-decay"), setting("objective.k"), best.test,
                      reverse_annealing(best.runs, study.load(set), temperatures(study))}}});
}

/// Past the paper: ratio matching's features after a few epochs of large steps, each over some of the flips.
void tuned_features(Study& study) {
  const auto grid = study.choose<std::string>("lr = [0.1, 0.5]\nweight-decay = [1e-3, 3e-3]",
                                              "lr = [0.5]\nweight-decay = [3e-3]");
  const auto best =
      study
          .sweep("mnist-rm-tuned",
                 fmt::format("{}{}objective = 'rm'\noptimiser = 'sgd'\nepochs = {}\n[grid]\n{}\n"
                             "objective.flips = [{}]\n{}measure = 'classify'\n{}",
                             study.data_keys("mnist"), rbm_keys(study), study.choose(8, 1), grid,
                             study.choose(98, 5), study.sweep_table("mnist", 5, 3), classifier_table))
          .best("classify");
  study.page.section("mnist, ratio matching tuned", "The test error of features from a short run.");
  study.page.table("mnist-rm-tuned", {{"learning rate", "weight decay", "error (%)"},
                                      {{best.setting.at("lr"), best.setting.at("weight-decay"), best.test}}});
}

void time_methods(Study& study) {
  study.page.section("Time", "Seconds of updates in an epoch of SGD, with one run at a time.");
  ResultTable table{{"data"}};
  table.header.insert(table.header.end(), methods.begin(), methods.end());
  for (const auto& [set, epochs] : {std::pair{"20news", 12}, {"silhouettes", 12}, {"mnist", 1}}) {
    const auto sweep = study.sweep(fmt::format("{}-time", set),
                                   fmt::format("{}{}optimiser = 'sgd'\nweight-decay = 1e-4\nepochs = "
                                               "{}\n[grid]\nobjective = {}\n{}compare = 'objective'\n",
                                               study.data_keys(set), rbm_keys(study), study.choose(epochs, 1),
                                               methods, study.sweep_table(set, 3, 3)),
                                   /*timed=*/true);
    table.rows.push_back({set});
    for (const auto& method : methods)
      table.rows.back().emplace_back(seconds_an_epoch(sweep.best("loss", {{"objective", method}}).runs));
  }
  study.page.table("time", table);
}

/// Six of the 512 states weigh 1 and the rest ε. The likelihood is of those same weighted states.
void nine_bits(Study& study) {
  study.page.section("Nine bits",
                     "Ten hidden units, fitted by L-BFGS to a distribution that is known exactly. Each seed "
                     "picks its own six states.");
  Chart chart{"Likelihood as states grow rare", "log₁₀ ε", "negative log-likelihood (nats)"};
  const int iterations = study.choose(1000, 10);
  const auto folder = study.folder() / fmt::format("nine-bits-{}-iterations", iterations);
  for (const std::string method : {"gsm", "ml"}) {
    auto& line = chart.series.emplace_back(Chart::Series{
        method, study.choose<std::vector<double>>({-4, -5, -6, -7, -8}, {-4}), {}, chart.series.size()});
    for (const double exponent : line.x) {
      std::vector<double> values;
      for (uint64_t seed = 0; seed < study.choose<uint64_t>(5, 1); ++seed) {
        values.push_back(Study::remembered(folder / fmt::format("{}{}-{}.json", method, exponent, seed), [&] {
          torch::manual_seed(seed);
          const auto model = make_model("rbm", {{"columns", 9}, {"hidden", 10}});
          model->to(torch::kDouble);
          Dataset states(
              (torch::arange(512).unsqueeze(1).bitwise_right_shift(torch::arange(9)) % 2).to(torch::kDouble));
          states.weights = torch::full({512}, std::pow(10, exponent), torch::kDouble)
                               .index_fill_(0, torch::randperm(512).slice(0, 0, 6), 1);
          train(*model, *make_objective(method, *model), states,
                {.epochs = 0, .lbfgs_iterations = iterations, .seed = seed});
          return -log_likelihood(*model, states).log_likelihood.value;
        }));
      }
      line.y.push_back(mean_with_error(values));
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
  for (const std::string set : {"silhouettes", "mnist"})
    parts.emplace_back(set + "-tuned", [set](Study& study) { tuned_likelihood(study, set); });
  parts.emplace_back("mnist-rm-tuned", tuned_features);
  parts.emplace_back("time", time_methods);
  return Study::run(argc, argv, "Marlin et al. (2010): inductive principles for RBMs", parts);
}

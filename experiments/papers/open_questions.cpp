// What the two papers leave open, each on one data set.
#include <torch/utils.h>

#include "files/npy.hpp"
#include "study.hpp"

namespace harmonium::papers {
namespace {

void fewer_flips(Study& study) {
  study.page.section("Fewer flips",
                     "An RBM on Silhouettes, with each step flipping some of the 784 bits; 0 means all. The "
                     "curves are of the first seed.");
  const auto sweep = study.sweep(
      "flips",
      fmt::format(
          "{}model = 'rbm'\nmonitor = ['pl', 'rm']\nweight-decay = 1e-4\n{}\nobjective = ['pl', 'rm']\n"
          "{}compare = ['objective', 'objective.flips']\nmeasure = 'classify'\n",
          study.data_keys("silhouettes"),
          study.choose<std::string>("epochs = 100\n[grid]\nobjective.flips = [0, 196, 49, 12]",
                                    "epochs = 2\nhidden = 4\n[grid]\nobjective.flips = [5]"),
          study.sweep_table(5)));
  ResultTable table{{"objective", "flips", "seconds", "error (%)"}};
  std::map<std::string, Chart> charts;
  for (const auto& result : sweep.outcome.at("results")) {
    const std::string objective = result.at("objective"), flips = result.at("objective.flips");
    const auto runs = sweep.runs(result);
    std::vector<double> seconds;
    for (const auto& run : runs) seconds.push_back(curve(run, "seconds").back());
    table.rows.push_back({objective, flips, mean_over_seeds(seconds), test_value(result)});
    if (runs.empty()) continue;
    auto& lines = charts
                      .try_emplace(objective, objective + " against time", "seconds of updates",
                                   "validation loss over all flips")
                      .first->second.series;
    lines.push_back({flips + " flips", curve(runs.front(), "seconds"), {}, lines.size()});
    for (const double loss : curve(runs.front(), fmt::format("validation_{}_loss", objective)))
      lines.back().y.push_back({loss});
  }
  study.page.table("flips", table);
  for (const auto& [objective, chart] : charts) study.page.chart("flips-" + objective, chart);
}

void gaussian_rbm(Study& study) {
  study.page.section("Score matching against SML",
                     "A Gaussian RBM on whitened CIFAR-10 patches. Each measure chooses its own learning "
                     "rate on the validation data.");
  const auto sweep = study.sweep(
      "grbm",
      fmt::format("{}model = 'grbm'\npatches = 8\ndequantise = true\nwhiten = 'pca'\nschedule = "
                  "'cosine'\n{}\nobjective = ['sm', 'sml']\n"
                  "{}compare = 'objective'\nmeasure = ['loglik', 'sm']\n",
                  study.data_keys("cifar10"),
                  study.choose<std::string>(
                      "components = 105\nepochs = 20\n[grid]\nlr = [1e-3, 3e-3, 1e-2]",
                      "components = 6\npatch-count = 200\nepochs = 1\nhidden = 4\n[grid]\nlr = [1e-2]"),
                  study.sweep_table(3)));
  ResultTable table{{"objective", "measure", "learning rate", "test value"}};
  for (const auto& result : sweep.outcome.at("results")) {
    const auto text = [&](const char* key) { return result.at(key).get<std::string>(); };
    table.rows.push_back({text("objective"), text("measure"), text("lr"), test_value(result)});
  }
  study.page.table("grbm", table);
}

void second_layer(Study& study) {
  study.page.section("A second layer",
                     "RBMs on MNIST by ratio matching. The second learns from one draw of the first's hidden "
                     "units, and is fed their means to classify.");
  const auto keys = fmt::format("model = 'rbm'\nobjective = 'rm'\nweight-decay = 1e-4\n{}",
                                study.choose<std::string>("epochs = 20\n", "epochs = 2\nhidden = 4\n"));
  const auto first = study.sweep("layer-1", study.data_keys("mnist") + keys + study.sweep_table(3));
  const auto runs = first.runs(first.result({{"measure", "loss"}}));
  std::map<std::string, std::vector<double>> errors;
  for (size_t seed = 0; seed < runs.size(); ++seed) {
    const torch::NoGradGuard no_gradients;
    const auto lower = load_model(runs[seed]);
    const auto data = cli::preprocessed(lower.preprocessing, study.load("mnist", seed), seed);
    const std::array below{features(*lower.model, data.training), features(*lower.model, data.validation),
                           features(*lower.model, data.test)};
    const auto file = runs[seed] / "hidden.npy";
    detail::write_file(
        file, detail::format_npy(torch::bernoulli(below[0].values, make_generator(seed)).to(torch::kByte)));
    const auto second = study.sweep(fmt::format("layer-2-{}", seed),
                                    fmt::format("data = {}\nvalidation = 0.05\n{}[sweep]\nseeds = {}\n",
                                                json(file.string()).dump(), keys, seed));
    const auto upper = load_model(second.runs(second.result({{"measure", "loss"}})).at(0));
    for (const std::string layers : {"first", "second", "both"}) {
      errors[layers].push_back(Study::remembered(second.folder / (layers + ".json"), [&] {
        auto codes = below;
        for (auto& part : codes) {
          if (layers == "first") continue;
          const auto above = encode(*upper.model, part.values);
          part.values = layers == "both" ? torch::cat({part.values, above}, 1) : above;
        }
        return 100 * fit_classifier(codes[0], codes[1]).error(codes[2]).value;
      }));
    }
  }
  ResultTable table{{"features of", "error (%)"}};
  for (const auto* layers : {"first", "second", "both"})
    table.rows.push_back({layers, mean_over_seeds(errors[layers])});
  study.page.table("layers", table);
}

}  // namespace
}  // namespace harmonium::papers

int main(int argc, char** argv) {
  using namespace harmonium::papers;
  return Study::run(argc, argv, "Questions that the papers leave open",
                    {{"flips", fewer_flips}, {"grbm", gaussian_rbm}, {"layers", second_layer}});
}

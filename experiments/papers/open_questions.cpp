// What the two papers leave open, each on one data set.
#include <torch/utils.h>

#include "estimator_efficiency.hpp"

namespace harmonium::papers {
namespace {

/// A sweep over the number of bits that a step flips, where 0 is all of them.
Sweep flip_grid(Study& study, const std::string& name, const std::string& keys, const std::string& measures,
                bool timed) {
  return study.sweep(
      name,
      fmt::format("{}model = 'rbm'\nhidden = {}\nweight-decay = 1e-4\n{}\n[grid]\nobjective.flips = "
                  "[{}]\n{}compare = 'objective.flips'\n{}",
                  study.data_keys("mnist"), study.choose(500, 4), keys,
                  study.choose<std::string>("0, 392, 196, 98, 49, 12", "0, 98, 12", "5"),
                  study.sweep_table("mnist", 3, 3), measures),
      timed);
}

void fewer_flips(Study& study, const std::string& objective) {
  const int epochs = study.choose(20, 6, 2);
  const auto sweep = flip_grid(
      study, "flips-" + objective,
      fmt::format("objective = '{0}'\nmonitor = '{0}'\nepochs = {1}", objective, epochs),
      fmt::format("measure = ['{}', 'classify']\n[classify]\npenalties = [1e-3, 1e-4]\n", objective), false);
  const auto timing = flip_grid(study, fmt::format("flips-{}-time", objective),
                                fmt::format("objective = '{}'\nepochs = 1", objective), "", true);
  ResultTable table{{"flips", "seconds an epoch", "test loss", "error (%)"}};
  Chart chart{objective + " against time", "seconds of updates", "validation loss over all flips"};
  for (const auto& timed : timing.selections) {
    const std::string flips = timed.setting.at("objective.flips"), label = flips == "0" ? "all" : flips;
    const auto result = [&](const std::string& measure) {
      return sweep.best(measure, {{"objective.flips", flips}});
    };
    const auto seconds = seconds_an_epoch(timed.runs);
    table.rows.push_back({label, seconds, result(objective).test, result("classify").test});
    const auto runs = result(objective).runs;
    if (runs.empty()) continue;
    // The untrained model's loss would flatten the rest of the chart.
    Chart::Series line{.name = label + " flips", .colour = chart.series.size()};
    for (int epoch = 1; epoch <= epochs; ++epoch) line.x.push_back(epoch * seconds.value);
    chart.series.push_back(mean_line(line, runs, [&](const Path& run) {
      const auto losses = curve(run, fmt::format("validation_{}_loss", objective));
      return std::vector(losses.begin() + 1, losses.end());
    }));
  }
  study.page.section(
      "Fewer flips: " + objective,
      "An RBM on MNIST, with each step flipping some of the 784 bits. Losses are over all flips.");
  study.page.table("flips-" + objective, table);
  study.page.chart("flips-" + objective + "-curves", chart);
}

void gaussian_rbm(Study& study) {
  study.page.section("Score matching against SML",
                     "A Gaussian RBM on whitened CIFAR-10 patches. Each measure chooses its own learning "
                     "rate on the validation data.");
  const auto grid = [&](int epochs, const std::string& rates) {
    return fmt::format(
        "{}model = 'grbm'\npatches = 8\ndequantise = true\nwhiten = 'pca'\nschedule = 'cosine'\n{}\nepochs = "
        "{}\n"
        "[grid]\nlr = [{}]\nobjective = ['sm', 'sml']\n{}compare = 'objective'\n",
        study.data_keys("cifar10"),
        study.choose<std::string>("components = 105", "components = 6\npatch-count = 200\nhidden = 4"),
        epochs, rates, study.sweep_table("cifar10", 3, 3));
  };
  const auto sweep =
      study.sweep("grbm", grid(study.choose(20, 1), study.choose<std::string>("1e-3, 3e-3, 1e-2", "1e-2")) +
                              fmt::format("measure = ['loglik', 'sm']\n[loglik]\ntemperatures = {}\n",
                                          study.choose(20'000, 5'000, 20)));
  const auto timing = study.sweep("grbm-time", grid(1, "1e-3"), /*timed=*/true);
  ResultTable table{{"objective", "log-likelihood by AIS (nats)", "rate for it", "sm loss", "rate for that",
                     "seconds an epoch"}};
  for (const std::string objective : {"sm", "sml"}) {
    table.rows.push_back({objective});
    for (const auto* measure : {"loglik", "sm"}) {
      const auto best = sweep.best(measure, {{"objective", objective}});
      table.rows.back().insert(table.rows.back().end(), {best.test, best.setting.at("lr")});
    }
    table.rows.back().emplace_back(seconds_an_epoch(timing.best("loss", {{"objective", objective}}).runs));
  }
  study.page.table("grbm", table);
}

void second_layer(Study& study) {
  study.page.section("A second layer",
                     "RBMs on MNIST by ratio matching. The second learns from one draw of the first's hidden "
                     "units, and is fed their means to classify.");
  const auto keys = fmt::format("model = 'rbm'\nobjective = 'rm'\nweight-decay = 1e-4\n{}",
                                study.choose<std::string>("epochs = 20\n", "epochs = 2\nhidden = 4\n"));
  const auto first =
      study.sweep("layer-1", study.data_keys("mnist") + keys + study.sweep_table("mnist", 3, 3));
  const auto runs = first.best().runs;
  std::map<std::string, std::vector<double>> errors;
  for (size_t seed = 0; seed < runs.size(); ++seed) {
    const torch::NoGradGuard no_gradients;
    const auto lower = load_model(runs[seed]);
    const auto data = preprocessed(lower.preprocessing, study.load("mnist", seed), seed);
    const std::array below{features(*lower.model, data.training), features(*lower.model, data.validation),
                           features(*lower.model, data.test)};
    const auto file = runs[seed] / "hidden.npy";
    save_npy(file, torch::bernoulli(below[0].values, make_generator(seed)).to(torch::kByte));
    const auto second = study.sweep(fmt::format("layer-2-{}", seed),
                                    fmt::format("data = {}\nvalidation = 0.05\n{}[sweep]\nseeds = {}\n",
                                                json(file.string()).dump(), keys, seed));
    const auto upper = load_model(second.best().runs.at(0));
    for (const std::string layers : {"first", "second", "both"}) {
      errors[layers].push_back(Study::remembered(second.folder / (layers + ".json"), [&] {
        auto codes = below;
        for (auto& part : codes) {
          if (layers == "first") continue;
          const auto above = encode(*upper.model, part.values);
          part.values = layers == "both" ? torch::cat({part.values, above}, 1) : above;
        }
        return 100 * fit_classifier(codes[0], codes[1], {.penalties = {3e-3, 1e-3, 3e-4, 1e-4}})
                         .error(codes[2])
                         .value;
      }));
    }
  }
  ResultTable table{{"features of", "error (%)"}};
  for (const auto* layers : {"first", "second", "both"})
    table.rows.push_back({layers, mean_with_error(errors[layers])});
  study.page.table("layers", table);
}

}  // namespace
}  // namespace harmonium::papers

int main(int argc, char** argv) {
  using namespace harmonium::papers;
  return Study::run(argc, argv, "Questions that the papers leave open",
                    {{"flips",
                      [](Study& study) {
                        for (const auto* objective : {"pl", "rm"}) fewer_flips(study, objective);
                      }},
                     {"grbm", gaussian_rbm},
                     {"layers", second_layer},
                     {"efficiency", estimator_efficiency}});
}

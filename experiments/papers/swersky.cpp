// Swersky et al., the poster on autoencoders and score matching for energy-based models (2011). It gives no
// protocol, so this one is ours.
#include <torch/utils.h>

#include "report/tiles.hpp"
#include "study.hpp"

namespace harmonium::papers {
namespace {

constexpr int64_t side = 8;

struct Method {
  std::string name;
  std::string keys;
};

const std::vector<Method> methods{
    {"CD", "objective = 'cd'"},
    {"PCD", "objective = 'sml'"},
    {"FPCD", "objective = 'fpcd'"},
    {"SM", "objective = 'sm'"},
    {"SMD", "objective = 'dsm'"},
    {"AE", "objective = 'ae'"},
    {"untrained", "objective = 'sm'\nepochs = 0"},
    {"SM-without-variance", "objective = 'sm'\nset = 'objective.variance=0'"},
    {"SM-without-curvature", "objective = 'sm'\nset = 'objective.curvature=0'"}};

/// The hidden means of each picture's patches at a stride of 4, averaged over a 3 × 3 grid.
Dataset pooled_features(const SavedModel& saved, const Dataset& pictures) {
  const torch::NoGradGuard no_gradients;
  const auto& steps = saved.preprocessing.steps();
  const Preprocessing after_cutting({steps.begin() + 1, steps.end()}, saved.preprocessing.input_shape());
  std::vector<Tensor> parts;
  for (const auto& some : pictures.values.unflatten(1, pictures.shape).split(100)) {
    const auto patches = some.unfold(2, side, 4).unfold(3, side, 4).permute({0, 2, 3, 1, 4, 5});
    const auto means =
        features(*saved.model, after_cutting.apply(patches.flatten(0, 2), parts.size())).values;
    parts.push_back(torch::adaptive_avg_pool2d(
                        means.unflatten(0, patches.sizes().slice(0, 3)).permute({0, 3, 1, 2}), {3, 3})
                        .flatten(1));
  }
  Dataset pooled(torch::cat(parts));
  pooled.labels = pictures.labels;
  return pooled;
}

/// Of logistic regression on standardised features, in percent.
double test_accuracy(const SavedModel& saved, const cli::Splits& pictures) {
  const auto training = pooled_features(saved, pictures.training);
  const auto [deviation, mean] = torch::std_mean(training.values, 0);
  const auto standardised = [&, scale = deviation + 1e-3 * deviation.mean() + 1e-12](const Dataset& data) {
    data.values.sub_(mean).div_(scale);
    return data;
  };
  const auto classifier =
      fit_classifier(standardised(training), standardised(pooled_features(saved, pictures.validation)),
                     {"logistic", {0.1, 0.03, 0.01}});
  return 100 * (1 - classifier.error(standardised(pooled_features(saved, pictures.test))).value);
}

void compare_methods(Study& study) {
  study.page.section(
      "mPoT on CIFAR-10",
      "Accuracy is on all test pictures. Denoising is of whitened test patches with noise of deviation 0.5.");
  ResultTable results{{"method", "seeds", "accuracy (%)", "denoising MSE"}};
  std::map<std::string, Chart> charts;
  for (const auto* monitor : {"sm", "dsm", "ae"})
    charts[monitor] = {fmt::format("The {} objective during training", monitor), "step", "validation loss"};
  for (size_t colour = 0; const auto& [name, keys] : methods) {
    const auto sweep = study.sweep(
        name,
        fmt::format(
            "{}model = 'mpot'\npatches = {}\ndequantise = true\nwhiten = 'pca'\nbatch = 128\nschedule = "
            "'cosine'\n"
            "freeze = 'log_gamma'\nmonitor = ['sm', 'dsm', 'ae']\n{}\n[train]\n{}\n{}measure = 'denoise'\n",
            study.data_keys("cifar10"), side,
            study.choose<std::string>(
                "components = 105\npatch-count = 256000\nepochs = 10",
                "components = 6\npatch-count = 256\nepochs = 1\nhidden = 3\nset = 'model.covariance=4'"),
            keys, study.sweep_table(3)));
    const auto result = sweep.result({{"measure", "denoise"}});
    const auto runs = sweep.runs(result);
    std::vector<double> accuracies;
    for (const auto& run : runs) {
      accuracies.push_back(Study::remembered(run / "accuracy.json", [&] {
        const auto seed =
            std::stoull(json::parse(detail::read_file(run / "settings.json")).at("seed").get<std::string>());
        return test_accuracy(load_model(run), study.load("cifar10", seed));
      }));
    }
    results.rows.push_back(
        {name, static_cast<double>(runs.size()), mean_over_seeds(accuracies), test_value(result)});
    if (runs.empty()) {
      study.page.note(name + " diverged.");
      continue;
    }
    for (auto& [monitor, chart] : charts) {
      Chart::Series line{name, curve(runs.front(), "step"), {}, colour};
      for (const double loss : curve(runs.front(), fmt::format("validation_{}_loss", monitor)))
        line.y.push_back({loss});
      if (line.y.size() > 1) chart.series.push_back(line);
    }
    ++colour;
    const auto filters = detail::draw_filters(load_model(runs.front()), {});
    study.page.picture(name + "-mean", name + ": mean filters", filters.at("W"));
    study.page.picture(name + "-covariance", name + ": covariance filters", filters.at("C"));
  }
  study.page.table("cifar10", results);
  for (const auto& [monitor, chart] : charts) study.page.chart("objective-" + monitor, chart);
}

}  // namespace
}  // namespace harmonium::papers

int main(int argc, char** argv) {
  using namespace harmonium::papers;
  return Study::run(argc, argv, "Swersky et al. (2011): autoencoders and score matching",
                    {{"cifar10", compare_methods}});
}

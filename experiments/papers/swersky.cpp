// Swersky et al., the poster on autoencoders and score matching for energy-based models (2011). It gives no
// protocol, so this one is ours.
#include "picture_classifier.hpp"
#include "study.hpp"

namespace harmonium::papers {
namespace {

constexpr int64_t side = 8;
const Words monitors{"sm", "dsm", "ae"};

struct Method {
  std::string name;
  std::string keys;
  double filter_norm = 1;
  bool spike_and_slab = false;
};

const std::vector<Method> estimators{{"CD", "objective = 'cd'"},     {"PCD", "objective = 'sml'"},
                                     {"FPCD", "objective = 'fpcd'"}, {"SM", "objective = 'sm'"},
                                     {"SMD", "objective = 'dsm'"},   {"AE", "objective = 'ae'"}};
const std::vector<Method> controls{
    {"untrained", "objective = 'sm'\nepochs = 0"},
    {"SM-without-variance", "objective = 'sm'\nset = 'objective.variance=0'"},
    {"SM-without-curvature", "objective = 'sm'\nset = 'objective.curvature=0'"},
    {"SM-with-free-norms", "objective = 'sm'", 0}};

const std::vector<Method> spike_and_slab{{"ssRBM-SM", "objective = 'sm'", 1, true},
                                         {"ssRBM-untrained", "objective = 'sm'\nepochs = 0", 1, true}};

/// The key that freezes parameters, and the [model] table. Only filters and visible precisions of the
/// spike-and-slab RBM are learned: given its other parameters, score matching spends them on flat patches.
std::pair<std::string, std::string> model_keys(const Study& study, const Method& method) {
  if (!method.spike_and_slab)
    return {"freeze = 'log_gamma'\n",
            "name = 'mpot'\n" + study.choose<std::string>("", "hidden = 3\ncovariance = 4\n")};
  return {"freeze = ['log_alpha', 'mu', 'Phi', 'hidden_bias']\n",
          fmt::format("name = 'ssrbm'\nhidden = {}\nlog_alpha = -0.5\nmu = 1.2\nphi = 0.03\nbias = -0.5\n",
                      study.choose(800, 3))};
}

/// The runs of one method, by seed.
std::vector<Path> train_method(Study& study, const Method& method) {
  const auto [frozen, options] = model_keys(study, method);
  const auto sweep = study.sweep(
      method.name,
      fmt::format("{}{}patches = {}\ndequantise = true\nwhiten = 'pca'\nbatch = 128\nschedule = 'cosine'\n"
                  "monitor = {}\n{}\n[train]\n{}\n{}[model]\n{}filter_norm = {}\n",
                  study.data_keys("cifar10"), frozen, side, monitors,
                  study.choose<std::string>("components = 105\npatch-count = 256000\nepochs = 10",
                                            "components = 6\npatch-count = 256\nepochs = 1"),
                  method.keys, study.sweep_table("cifar10", 3, 1), options, method.filter_norm));
  return sweep.best().runs;
}

/// In percent, on the validation pictures and on the test pictures.
std::pair<Estimate, Estimate> accuracy(const Study& study, const std::vector<Path>& runs, int64_t stride) {
  const auto both = [&](const Path& run) {
    return Study::remembered(run / fmt::format("accuracy-{}.json", stride), [&] {
      const auto [validation, test] =
          classify_pictures(load_model(run), study.load("cifar10", seed_of(run)), side, stride);
      return json{validation, test};
    });
  };
  return {mean_over_runs(runs, [&](const Path& run) { return number(both(run).at(0)); }),
          mean_over_runs(runs, [&](const Path& run) { return number(both(run).at(1)); })};
}

/// By the most probable clean patch, on 2,000 whitened test patches.
Chart::Series denoising(const Study& study, Chart::Series line, const std::vector<Path>& runs) {
  line.x = {0.25, 0.5, 0.75, 1};
  return mean_line(line, runs, [&](const Path& run) {
    return Study::remembered(run / "denoise.json", [&] {
      const auto saved = load_model(run);
      const auto all = saved.preprocessing.apply(study.load("cifar10").test).values;
      const Dataset patches(
          all.index_select(0, torch::randperm(all.size(0), make_generator(0)).slice(0, 0, 2000)));
      std::vector<double> errors;
      for (const double level : line.x)
        errors.push_back(denoise(*saved.model, patches, {.levels = {level}}).back().mse.value);
      return errors;
    });
  });
}

void compare_methods(Study& study, const std::string& part, const std::vector<Method>& methods) {
  study.page.section("mPoT on CIFAR-10: " + part,
                     "Accuracy is on all test pictures, and denoising on whitened test patches. Losses are "
                     "on validation patches, and curves and filters are of the first seed.");
  ResultTable results{{"method", "seeds", "accuracy (%)", "denoising MSE at 0.5"}};
  Chart errors{"Denoising", "deviation of the noise", "mean squared error"};
  std::vector<Chart> losses;
  for (const auto& monitor : monitors) {
    results.header.push_back(monitor + " loss");
    losses.push_back({fmt::format("The {} objective during training", monitor), "step", "validation loss"});
  }
  for (const auto& method : methods) {
    const auto runs = train_method(study, method);
    if (runs.empty()) {
      study.page.note(method.name + " diverged.");
      continue;
    }
    const Chart::Series style{.name = method.name, .colour = results.rows.size()};
    errors.series.push_back(denoising(study, style, runs));
    results.rows.push_back({method.name, static_cast<double>(runs.size()), accuracy(study, runs, 4).second,
                            errors.series.back().y[1]});
    for (size_t i = 0; i < monitors.size(); ++i) {
      auto& line = losses[i].series.emplace_back(style);
      line.x = curve(runs.front(), "step");
      for (const double loss : curve(runs.front(), fmt::format("validation_{}_loss", monitors[i])))
        line.y.push_back({loss});
      results.rows.back().emplace_back(line.y.back().value);
    }
    const auto filters = draw_filters(load_model(runs.front()), {});
    study.page.picture(method.name + "-mean", method.name + ": mean filters", filters.at("W"));
    study.page.picture(method.name + "-covariance", method.name + ": covariance filters", filters.at("C"));
  }
  study.page.table(part, results);
  study.page.chart(part + "-denoising", errors);
  for (size_t i = 0; i < monitors.size(); ++i)
    study.page.chart(fmt::format("{}-{}-loss", part, monitors[i]), losses[i]);
}

/// Another model under the same protocol, at both strides.
void classify_by_spike_and_slab(Study& study) {
  study.page.section("A spike-and-slab RBM", "The features are the means of the spikes and of the slabs.");
  ResultTable table{{"method", "stride", "validation accuracy (%)", "test accuracy (%)"}};
  for (const auto& [method, stride] :
       {std::pair(spike_and_slab[0], 4), {spike_and_slab[0], 2}, {spike_and_slab[1], 4}}) {
    const auto [validation, test] = accuracy(study, train_method(study, method), stride);
    table.rows.push_back({method.name, static_cast<double>(stride), validation, test});
  }
  study.page.table("ssrbm", table);
}

/// The same filters as in the other parts, applied to more patches of each picture.
void denser_patches(Study& study) {
  study.page.section("Denser patches", "Accuracy on all test pictures, with a patch at every second pixel.");
  ResultTable table{{"method", "validation accuracy (%)", "test accuracy (%)"}};
  for (const auto& method : {*std::ranges::find(estimators, "SM", &Method::name), controls.front()}) {
    const auto [validation, test] = accuracy(study, train_method(study, method), 2);
    table.rows.push_back({method.name, validation, test});
  }
  study.page.table("dense", table);
}

}  // namespace
}  // namespace harmonium::papers

int main(int argc, char** argv) {
  using namespace harmonium::papers;
  return Study::run(argc, argv, "Swersky et al. (2011): autoencoders and score matching",
                    {{"estimators", [](Study& study) { compare_methods(study, "estimators", estimators); }},
                     {"controls", [](Study& study) { compare_methods(study, "controls", controls); }},
                     {"dense", denser_patches},
                     {"ssrbm", classify_by_spike_and_slab}});
}

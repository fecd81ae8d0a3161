// An energy of a few lines, the formulas derived from it, and estimators compared on pictures of bars.
#include <fmt/ranges.h>

#include <harmonium/harmonium.hpp>

using namespace harmonium;

namespace {

/// Each hidden unit stands for a stroke. It turns its pixels on, and costs b for being there at all.
struct Strokes : Model {
  Tensor W, a, b;

  explicit Strokes(const Options& o) {
    const auto d = o.columns(), k = o.size("hidden", 20);
    visible("v", binary(d));
    hidden("h", binary(k));
    W = register_parameter("W", 0.1 * torch::randn({d, k}));
    a = register_parameter("a", torch::full({d}, 1.0));
    b = register_parameter("b", torch::zeros({k}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return v.matmul(a) + ((b - (v - 0.25).matmul(W)) * h["h"]).sum(1);
  }
};

bool run(std::vector<std::string> words) {
  words.insert(words.begin(), "harmonium");
  fmt::print("\n$ {}\n", fmt::join(words, " "));
  std::fflush(stdout);
  std::vector<const char*> arguments(words.size());
  std::ranges::transform(words, arguments.begin(), &std::string::c_str);
  return run_cli(static_cast<int>(arguments.size()), arguments.data()) == 0;
}

bool train(const std::string& model, const std::string& objective, const std::string& folder) {
  std::vector<std::string> words{"train", "--model",  model,  "--objective", objective, "--data",
                                 "bars",  "--hidden", "20",   "--lr",        "0.02",    "--epochs",
                                 "100",   "--out",    folder, "--overwrite"};
  if (objective == "sml")
    words.insert(words.end(), {"--set", "objective.temperatures=6", "--set", "objective.least_beta=0.3"});
  return run(words);
}

}  // namespace

int main(int argc, char** argv) {
  register_model<Strokes>("strokes");
  const std::string folder = argc > 1 ? argv[1] : "demo";
  fmt::print(
      "The energy is the struct Strokes in experiments/examples/demo.cpp. All that follows is derived from "
      "it.\n");
  if (!run({"explain", "--model", "strokes"})) return 1;
  std::vector<std::string> report{"report"};
  for (const std::string objective : {"sml", "pl", "rm"}) {
    if (!train("strokes", objective, report.emplace_back(fmt::format("{}/{}", folder, objective)))) return 1;
  }
  // The built-in RBM, to compare with.
  if (!train("rbm", "sml", report.emplace_back(folder))) return 1;
  report.insert(report.end(), {"--out", folder + "/report.html"});
  return run(report) ? 0 : 1;
}

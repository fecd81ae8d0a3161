#include "architecture_baselines.hpp"
#include "baselines.hpp"
#include "tables.hpp"

namespace harmonium::benchmark {
namespace {

/// The RBM with rectified hidden units: E = ½‖h‖² − v′Wh − a′v − b′h on h > 0.
struct RectifiedRbm : Model {
  Tensor W, a, b;

  RectifiedRbm(int64_t d, int64_t k, double weight_size) {
    visible("v", binary(d));
    hidden("h", positive(k));
    W = register_parameter("W", weight_size * torch::randn({d, k}));
    a = register_parameter("a", torch::zeros({d}));
    b = register_parameter("b", torch::zeros({k}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    return ((0.5 * h["h"] - v.matmul(W) - b) * h["h"]).sum(1) - v.matmul(a);
  }
};

}  // namespace

void print_architectures(const std::string& filter) {
  Table table({"Architecture", "ms", "Against", "ms", "Ratio"});
  const auto compare = [&](const std::string& name, const Step& ours, const std::string& baseline,
                           const Step& theirs) {
    if (name.find(filter) == std::string::npos) return;
    const auto times = race({ours, theirs});
    table.row({name, fmt::format("{:.2f}", times[0]), baseline, fmt::format("{:.2f}", times[1]),
               fmt::format("{:.2f}", times[0] / times[1])});
  };
  constexpr int64_t side = 16, filters = 16;
  const auto pixels = torch::randn({batch, side * side}, device), bits = random_bits(batch, side * side);
  const auto pictures = [](const Tensor& rows) { return rows.view({-1, 1, side, side}); };

  compare("`sm`, `foe` 3 × 3", derived("foe", {{"hidden", filters}, {"size", 3}}, "sm", pixels),
          "closed form", foe_sm_by_hand(pictures(pixels), filters, 3));
  compare("`sm`, `conv-grbm` 5 × 5, stride 2",
          derived("conv-grbm", {{"hidden", filters}, {"size", 5}, {"stride", 2}}, "sm", pixels),
          "closed form", conv_grbm_sm_by_hand(pictures(pixels), filters, 5, 2));
  compare("`pl`, `conv-rbm` 5 × 5", derived("conv-rbm", {{"hidden", filters}, {"size", 5}}, "pl", bits),
          "CD-1", conv_cd_by_hand(pictures(bits), filters, 5));
  compare("`sm`, `hopfield` 256 × 256", derived("hopfield", {{"hidden", 256}}, "sm", pixels), "closed form",
          hopfield_sm_by_hand(pixels, 256));
  compare("`sm`, `conv-net` 3 × 3, pooling by 2, 3 × 3",
          derived("conv-net", {{"hidden", "16,16"}, {"pool", 2}}, "sm", pixels), "`dsm` by hand",
          conv_net_dsm_by_hand(pictures(pixels), filters));
  // The degree of the interpolation grows with the weights.
  const auto digits = random_bits(batch, 784);
  for (const double size : {0.01, 0.1}) {
    compare(fmt::format("`pl`, rectified units 784 × 500, weights of {}", size),
            derived(std::make_shared<RectifiedRbm>(784, 500, size), "pl", digits), "binary units",
            derived("rbm", {{"hidden", 500}}, "pl", digits));
  }
}

void print_coupled(const std::string& filter) {
  const std::string name = "`sm`, `ssrbm` 784 × 500";
  if (name.find(filter) == std::string::npos) return;
  const auto pixels = torch::randn({batch, 784}, device);
  const auto times = race({derived("ssrbm", {{"hidden", 500}}, "sm", pixels), ssrbm_sm_by_hand(pixels, 500)});
  Table({"Coupled units", "ms", "By hand", "ms", "Ratio"})
      .row({name, fmt::format("{:.2f}", times[0]), "closed form", fmt::format("{:.2f}", times[1]),
            fmt::format("{:.2f}", times[0] / times[1])});
}

void print_first_calls(const std::string& filter) {
  Table table(
      {"First call, 16 filters, 4 rows", "32 × 32, s", "64 × 64, s", "128 × 128, s", "then ms", "MB"});
  for (const auto& [model, objective] :
       {std::pair("foe", "sm"), std::pair("conv-rbm", "pl"), std::pair("conv-net", "sm")}) {
    std::vector cells{fmt::format("`{}`, `{}` on large pictures", objective, model)};
    if (cells.front().find(filter) == std::string::npos) continue;
    Step step;
    double megabytes = 0;
    for (const int64_t side : {32, 64, 128}) {
      const auto start = std::chrono::steady_clock::now();
      megabytes = peak_megabytes([&, name = model, loss = objective] {
        (step = derived(name, {}, loss, random_bits(4, side * side)))();
      });
      cells.push_back(fmt::format(
          "{:.2f}", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()));
    }
    cells.insert(cells.end(),
                 {fmt::format("{:.0f}", race({step}).front()), fmt::format("{:.0f}", megabytes)});
    table.row(cells);
  }
}

}  // namespace harmonium::benchmark

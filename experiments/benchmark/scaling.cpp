#include "tables.hpp"

namespace harmonium::benchmark {
namespace {

struct Sizes {
  int64_t rows;
  int64_t visible;
  int64_t hidden;
};

}  // namespace

void print_scaling(const std::string& filter) {
  Table table(
      {"Scaling", "Batch × visible × hidden", "ms", "Times the first", "Peak MB", "MB of such an array"});
  const auto scale = [&](const std::string& name, const Sizes& base,
                         const std::function<Step(const Sizes&)>& make) {
    if (("scaling " + name).find(filter) == std::string::npos) return;
    const std::array<Sizes, 4> cases{base,
                                     {base.rows, 10 * base.visible, base.hidden},
                                     {base.rows, base.visible, 10 * base.hidden},
                                     {10 * base.rows, base.visible, base.hidden}};
    std::vector<Step> steps(cases.size());
    std::ranges::transform(cases, steps.begin(), make);
    const auto times = race(steps);
    for (size_t i = 0; i < cases.size(); ++i) {
      const auto [rows, visible, hidden] = cases[i];
      table.row({name, fmt::format("{} × {} × {}", rows, visible, hidden), fmt::format("{:.1f}", times[i]),
                 fmt::format("{:.1f}", times[i] / times[0]), fmt::format("{:.0f}", peak_megabytes(steps[i])),
                 std::to_string(rows * visible * hidden * 4 >> 20)});
    }
  };
  scale("`pl`, `rbm`", {batch, 784, 500}, [](const Sizes& n) {
    return derived("rbm", {{"hidden", n.hidden}}, "pl", random_bits(n.rows, n.visible));
  });
  scale("`sm`, `grbm`", {batch, 784, 500}, [](const Sizes& n) {
    return derived("grbm", {{"hidden", n.hidden}}, "sm", torch::randn({n.rows, n.visible}));
  });
  scale("`sm`, `mlp` with a second layer of 256", {batch, 64, 256}, [](const Sizes& n) {
    return derived("mlp", {{"hidden", std::vector<int64_t>{n.hidden, 256}}}, "sm",
                   torch::randn({n.rows, n.visible}));
  });
}

}  // namespace harmonium::benchmark

// The steps that `against_torch_compile.py` holds against its own, timed inside the library's loops.
#include <fmt/format.h>

#include "tables.hpp"

namespace harmonium::benchmark {

void print_whole_loops(int64_t hidden, int64_t rows, int64_t steps) {
  constexpr int64_t columns = 784;
  const auto made = [&](const char* name) {
    auto model = make_model(name, {{"columns", columns}, {"hidden", hidden}});
    model->to(device);
    return model;
  };
  for (const std::string objective : {"sm", "pl", "rm"}) {
    const auto model = made(objective == "sm" ? "grbm" : "rbm");
    const auto data = objective == "sm" ? torch::randn({rows * steps, columns}, device)
                                        : random_bits(rows * steps, columns);
    // The first epoch compiles and captures.
    const auto history = train(*model, *make_objective(objective, *model), data.cpu(),
                               {.epochs = 4,
                                .batch = rows,
                                .optimiser = "sgd",
                                .learning_rate = 1e-4,
                                .average = false,
                                .self_check = false})
                             .history;
    std::vector<double> seconds;
    for (size_t epoch = 2; epoch < history.size(); ++epoch)
      seconds.push_back(history[epoch].seconds - history[epoch - 1].seconds);
    std::ranges::sort(seconds);
    fmt::print("{} {}\n", objective, 1000 * seconds[1] / static_cast<double>(steps));
  }
  const auto model = made("rbm");
  auto generator = make_generator(0);
  const Chains chains{random_bits(rows, columns)};
  fmt::print("gibbs {}\n",
             race({[&] { advance(*model, chains, steps, generator); }})[0] / static_cast<double>(steps));
}

}  // namespace harmonium::benchmark

#include <harmonium/evaluation.hpp>
#include <harmonium/registry.hpp>
#include <harmonium/training.hpp>
#include <iostream>

// Four copies of one fair bit have a log-likelihood of −log 2 at best, and of −4 log 2 if taken as
// independent.
int main() {
  torch::manual_seed(0);
  const harmonium::Dataset data((torch::arange(200) % 2).unsqueeze(1).repeat({1, 4}));
  const auto model = harmonium::make_model("rbm", {{"columns", 4}, {"hidden", 4}});
  harmonium::train(*model, *harmonium::make_objective("ml", *model), data,
                   {.epochs = 200, .learning_rate = 0.1});
  const double nats = harmonium::log_likelihood(*model, data).log_likelihood.value;
  std::cout << nats << '\n';
  return nats > -0.8 && nats <= -std::log(2) ? 0 : 1;
}

#include <torch/optim/sgd.h>

#include "support/models.hpp"

namespace harmonium::test {

TEST_CASE("train takes batches and an optimiser of one's own") {
  Custom model({real(2)}, {}, {{"mean", {2}}},
               [](Custom& m, auto& v, auto&) { return 0.5 * (v - m["mean"]).square().sum(1); });
  const auto batches = torch::randn({3, 10, 2}, make_generator(0), torch::kDouble);
  // The gradient of sm is the mean's distance from the batch's, so a rate of ½ goes half of the way.
  auto expected = model["mean"].detach().clone();
  for (int64_t step = 0; step < 6; ++step) expected = (expected + batches[step % 3].mean(0)) / 2;

  torch::optim::SGD optimiser(model.parameters(), 0.5);
  int64_t calls = 0, steps = 0;
  const OwnParts parts{
      [&] { return ++calls % 4 == 0 ? std::nullopt : std::optional(Dataset(batches[calls % 4 - 1])); },
      [&](const auto& closure) { optimiser.step(closure); },
      [&](const EpochReport& step) { steps = step.step; }};
  const auto summary = train(model, *make_objective("sm", model), parts, {.epochs = 2, .average = false});
  CHECK(absolute_error(model["mean"], expected) < 1e-12);
  CHECK(steps == 6);
  CHECK(summary.history.size() == 3);
}

}  // namespace harmonium::test

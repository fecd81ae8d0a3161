// Steps that are captured as graphs, against the same steps run one operation at a time.
#include "device/simulated_device.hpp"
#include "support/models.hpp"
#include "training/trainer.hpp"

namespace harmonium::test {
namespace {

/// Another objective, with a count of the times that it is really called.
class Counted : public Objective {
 public:
  Counted(const std::shared_ptr<Objective>& inner, bool replayed)
      : inner_(register_module("inner", inner)), replayed_(replayed) {}

  Traits traits() const override {
    auto own = inner_->traits();
    own.can_be_replayed = own.can_be_replayed && replayed_;
    return own;
  }
  void require(Model& model) const override { inner_->require(model); }
  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    ++calls;
    return inner_->draw(model, batch, generator);
  }
  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    return inner_->evaluate(model, batch, draws);
  }
  void after_step(Model& model) override { inner_->after_step(model); }

  int64_t calls = 0;

 protected:
  void prepare(Model& model, const Batch& data) override { inner_->start(model, data); }

 private:
  std::shared_ptr<Objective> inner_;
  bool replayed_;
};

using MakeModel = std::function<std::shared_ptr<Model>()>;

struct Trained {
  Tensor parameters;
  int64_t calls;
};

Trained trained(const MakeModel& make, const std::string& objective_name, const Dataset& rows,
                TrainOptions options, bool replayed) {
  const auto model = make();
  Options settings;
  if (objective_name == "sml") settings.set("chains", 4);
  if (objective_name == "sml" || objective_name == "cd") settings.set("leapfrog", 2);
  Counted objective(make_objective(objective_name, *model, settings), replayed);
  options.self_check = false;
  options.initialise = false;
  train(*model, objective, rows, options);
  std::vector<Tensor> flat;
  for (const auto& values : model->parameters()) flat.push_back(values.detach().flatten().cpu());
  return {torch::cat(flat), objective.calls};
}

/// Requires the same bits with and without graphs, and returns how many steps were replays.
int64_t replays_in_training(const MakeModel& make, const std::string& objective, const Dataset& rows,
                            const TrainOptions& options) {
  const Warnings warnings;
  const auto plain = trained(make, objective, rows, options, false),
             replayed = trained(make, objective, rows, options, true);
  CHECK(replayed.parameters.equal(plain.parameters));
  CHECK(plain.parameters.isfinite().all().item<bool>());
  CHECK_THAT(warnings.text, !ContainsSubstring("captured"));
  return plain.calls - replayed.calls;
}

/// Its energy reads a member that its hook halves at one step, or at every step.
struct Cooling : Model {
  explicit Cooling(int64_t when)
      : at(when), mean(register_parameter("mean", torch::zeros({3}, torch::kDouble))) {
    visible("v", real(3));
  }
  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    return (v - mean).square().sum(1) / temperature;
  }
  void constrain() override { temperature *= ++steps == at ? 0.5 : at < 0 ? 0.99 : 1; }

  int64_t at, steps = 0;
  double temperature = 3;
  Tensor mean;
};

}  // namespace

TEST_CASE("device: a replayed step freezes no rate, count, batch or draw") {
  const auto [name, objective] = GENERATE(table<std::string, std::string>({{"rbm", "pl"},
                                                                           {"rbm", "mpf"},
                                                                           {"rbm", "cd"},
                                                                           {"rbm", "sml"},
                                                                           {"grbm", "sm"},
                                                                           {"grbm", "dsm"},
                                                                           {"mpot", "cd"},
                                                                           {"potts", "pl"},
                                                                           {"conv-rbm", "rm"},
                                                                           {"foe", "sm"},
                                                                           {"mlp", "sm"},
                                                                           {"mlp", "ssm"}}));
  CAPTURE(name, objective);
  const auto make = [&] { return on_device(name); };
  CHECK(replays_in_training(make, objective, rows_for(*make(), 24),
                            {.epochs = 2, .batch = 2, .schedule = "cosine"}) >= 10);
}

TEST_CASE("device: replays serve every optimiser, penalty and kind of data, and give the CPU's parameters") {
  const auto variant = GENERATE(as<std::string>(), "float32", "general path", "momentum", "l1", "weights",
                                "too large to keep");
  CAPTURE(variant);
  const auto make = [&](torch::Device place, torch::ScalarType type) {
    return [=] {
      auto model = small_model("rbm", {}, 0.3);
      model->force_general_path(variant == "general path");
      model->to(place, type);
      return model;
    };
  };
  auto rows = rows_for(*make(torch::kCPU, torch::kDouble)(), 50);  // Batches have two sizes.
  TrainOptions options{.epochs = 2, .batch = 3, .schedule = "linear"};
  if (variant == "momentum")
    std::tie(options.optimiser, options.momentum, options.weight_decay) = std::tuple("sgd", 0.5, 0.1);
  if (variant == "l1") options.penalties = {{"W", Penalty::Kind::l1, 1}};
  if (variant == "weights" || variant == "too large to keep")
    rows.weights = torch::rand({50}, make_generator(1));
  const auto room =
      std::exchange(simulation().free_bytes, variant == "too large to keep" ? 0 : simulation().free_bytes);
  const auto type = variant == "float32" ? torch::kFloat : torch::kDouble;
  CHECK(replays_in_training(make(test_device(), type), "pl", rows, options) >= 15);
  CHECK(absolute_error(trained(make(test_device(), type), "pl", rows, options, true).parameters,
                       trained(make(torch::kCPU, type), "pl", rows, options, true).parameters) <
        (type == torch::kFloat ? 1e-5 : 1e-9));
  simulation().free_bytes = room;
}

TEST_CASE("device: a member that a hook or an observer changes still takes effect") {
  const auto when = GENERATE(15, -1, 0);
  CAPTURE(when);
  std::shared_ptr<Cooling> latest;
  const auto make = [&](torch::Device place) {
    return [&latest, when, place] {
      latest = std::make_shared<Cooling>(when);
      latest->to(place);
      return latest;
    };
  };
  TrainOptions options{.epochs = 2, .batch = 2, .optimiser = "sgd"};
  if (when == 0) options.on_epoch = [&](const EpochReport& /*report*/) { latest->temperature /= 2; };
  const Dataset rows = 1 + torch::randn({40, 3}, make_generator(1), torch::kDouble);
  const auto replays = replays_in_training(make(test_device()), "sm", rows, options);
  CHECK((when < 0 || replays > 0));
  CHECK(absolute_error(trained(make(test_device()), "sm", rows, options, true).parameters,
                       trained(make(torch::kCPU), "sm", rows, options, true).parameters) < 1e-9);
}

TEST_CASE("device: a captured step is one launch, allocates nothing and copies nothing to the host") {
  if (test_device().is_cuda()) SKIP("a real GPU is used");
  const auto [name, objective_name] =
      GENERATE(table<std::string, std::string>({{"rbm", "pl"}, {"rbm", "cd"}, {"ising", "rm"}}));
  CAPTURE(name, objective_name);
  const auto model = on_device(name);
  const auto objective = make_objective(objective_name, *model);
  detail::Trainer trainer(*model, *objective, rows_for(*model, 40),
                          {.epochs = 1, .batch = 2, .self_check = false});
  while (trainer.step() < 8) trainer.advance();
  const auto start = model->parameters().front().detach().cpu();
  const auto before = simulation();
  for (int step = 0; step < 10; ++step) trainer.advance();
  CHECK(simulation().replays == before.replays + 10);
  CHECK(simulation().operations == before.operations);
  CHECK(simulation().allocations == before.allocations);
  CHECK(simulation().waits == before.waits);
  CHECK(!model->parameters().front().cpu().equal(start));
}

TEST_CASE("device: the simulated graph freezes scalars, and refuses what CUDA's would get wrong") {
  if (test_device().is_cuda()) SKIP("a real GPU is used");
  const auto capture = [](const detail::Accelerator::Work& work) {
    return detail::Accelerator::of(test_device())->capture(work, {}, test_device());
  };
  const auto x = torch::zeros({2}, test_device());
  double rate = 1;
  const auto graph = capture([&] { x.add_(rate); });
  CHECK(x.sum().item<double>() == 0);
  rate = 5;
  graph();
  CHECK(x.sum().item<double>() == 2);
  CHECK_THROWS(capture([&] { x.sum().item<double>(); }));
  CHECK_THROWS(capture([&] { x.copy_(torch::ones({2}), /*non_blocking=*/true); }));
  auto other = torch::ones({2}, test_device());
  const auto stale = capture([&] { x.add_(other); });
  other.reset();
  CHECK_THROWS(stale());
}

TEST_CASE("device: a step is not replayed if a scalar, an address or the host takes part in it") {
  const auto x = torch::zeros({2}, test_device());
  auto swapped = x.clone();
  double count = 0;
  const std::map<std::string, detail::Accelerator::Work> steps{
      {"none", [&] { x.add_(x.sin(), 0.5).add_(1); }},
      {"scalar", [&] { x.add_(count); }},
      {"address", [&] { x.add_(swapped = swapped + 1); }},
      {"read", [&] { x.add_(std::min(1.0, x.sum().item<double>() + 1)); }},
      {"upload", [&] { x.add_(torch::ones({2}).to(x.options(), /*non_blocking=*/true)); }}};
  for (const auto& [obstacle, step] : steps) {
    CAPTURE(obstacle);
    count = 0;
    const Warnings warnings;
    detail::RepeatedStep repeated(test_device(), {});
    for (int i = 0; i < 12; ++i) repeated.run([&] { ++count, step(); });
    CHECK(count == (obstacle == "none" ? 3 : 12));
    CHECK(warnings.text.empty());
  }
}

TEST_CASE("device: a capture that fails costs only speed") {
  if (test_device().is_cuda()) SKIP("a real GPU is used");
  const auto make = [] { return on_device("rbm"); };
  const auto rows = rows_for(*make(), 24);
  const TrainOptions options{.epochs = 1, .batch = 2};
  const auto expected = trained(make, "cd", rows, options, true);
  const Warnings warnings;
  simulation().refuses_capture = true;
  CHECK(trained(make, "cd", rows, options, true).parameters.equal(expected.parameters));
  simulation().refuses_capture = false;
  CHECK_THAT(warnings.text, ContainsSubstring("could not be captured"));
}

TEST_CASE("device: a replayed step's checks still stop training") {
  // Each step takes the mean eight times as far from the data, so the loss overflows long after the capture.
  const auto model = std::make_shared<Cooling>(0);
  model->to(test_device());
  Counted objective(make_objective("sm", *model), true);
  CHECK_THROWS_WITH(
      train(*model, objective, Dataset(torch::ones({1500, 3}, torch::kDouble).add_(torch::rand({1500, 3}))),
            {.epochs = 1, .batch = 2, .optimiser = "sgd", .learning_rate = 20, .self_check = false}),
      ContainsSubstring("diverged by step 200: the loss is inf"));
  CHECK(objective.calls < 15);
}

TEST_CASE("device: a sampler's replayed sweeps give the chain of its single steps") {
  const auto [name, method, temperatures] =
      GENERATE(table<std::string, std::string, int>({{"rbm", "gibbs", 1},
                                                     {"grbm", "gibbs", 1},
                                                     {"rbm", "gibbs", 2},
                                                     {"dbm", "gibbs", 1},
                                                     {"class-rbm", "gibbs", 1},
                                                     {"ising", "single-site", 1},
                                                     {"rbm", "gwg", 1},
                                                     {"mlp", "hmc", 1},
                                                     {"mpot", "mala", 1}}));
  CAPTURE(name, method, temperatures);
  const auto model = on_device(name);
  const SamplerOptions options{.method = method, .leapfrog_steps = 2, .temperatures = temperatures};
  const auto start = random_visible(*model, 5);
  const auto chain = [&](int64_t calls, int64_t steps) {
    auto seed = make_generator(4);
    auto generator = detail::generator_on(test_device(), seed);
    Chains chains{start};
    for (int64_t call = 0; call < calls; ++call) chains = advance(*model, chains, steps, generator, options);
    return chains.v.cpu();
  };
  const Warnings warnings;
  const auto expected = chain(20, 1);
  const auto before = simulation().replays;
  CHECK(absolute_error(chain(1, 20), expected) < 1e-9);
  if (!test_device().is_cuda()) CHECK(simulation().replays >= before + 15);
  CHECK_THAT(warnings.text, !ContainsSubstring("captured"));
}

}  // namespace harmonium::test

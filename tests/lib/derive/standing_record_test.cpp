#include "capture/record.hpp"
#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

/// Each member changes the energy in another way.
struct Changeable : Model {
  Changeable() {
    visible("v", real(3));
    hidden("h", binary(2));
    auto generator = make_generator(0);
    const auto drawn = [&](c10::IntArrayRef shape) { return torch::randn(shape, generator, torch::kDouble); };
    W = register_parameter("W", drawn({3, 2}));
    other = register_parameter("other", drawn({3, 2}));
    gain = register_parameter("gain", 0.1 * drawn({2}));
  }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    ++(detail::is_recording() ? records : other_calls);
    const auto scales = [&] {
      const torch::AutoGradMode mode(learns_gain && torch::GradMode::is_enabled());
      return 2 - (bent_gain ? gain.sin() : gain.exp());
    }();
    auto u = v.matmul(swapped ? other : W) * scales;
    u *= factor;
    if (squashed) u = u.tanh();
    if (flipped) u = u.flip(1);
    return 0.5 * v.square().sum(1) - (u * h["h"]).sum(1) + (inner ? free_energy(*inner, v) : 0 * v.sum(1));
  }

  Tensor W, other, gain;
  double factor = 1.5;
  bool swapped = false, squashed = false, flipped = false, bent_gain = false, learns_gain = true;
  std::shared_ptr<Model> inner;
  int records = 0, other_calls = 0;
};

/// F and its gradients, by the library or else by a sum over the hidden states.
Tensor free_energy_and_gradients(Changeable& model, const Tensor& v, bool by_library) {
  const auto by_sum = [&] {
    std::vector<Tensor> energies;
    for (const auto& h : all_states(model.hidden_layer()).to(v.dtype()).unbind())
      energies.push_back(model.energy(v, Hidden(model.hidden_layer(), h.expand({v.size(0), -1}))));
    return -(-torch::stack(energies)).logsumexp(0);
  };
  std::vector parts{by_library ? free_energy(model, v) : by_sum()};
  for (const auto& gradient : detail::derivatives(parts.front(), model.parameters(), false))
    parts.push_back(gradient.flatten());
  return torch::cat(parts);
}

struct Annealed : Changeable {
  void constrain() override { factor *= 0.9; }
};

}  // namespace

TEST_CASE("an energy that makes the same calls is not recorded again, and any change takes effect") {
  using Change = std::function<void(Changeable&)>;
  const auto [name, change] = GENERATE(table<std::string, Change>({
      {"values", [](Changeable& m) { set_all(m.gain, 0.3); }},
      {"a number", [](Changeable& m) { m.factor = 0.7; }},
      {"another parameter", [](Changeable& m) { m.swapped = true; }},
      {"one more step", [](Changeable& m) { m.squashed = true; }},
      {"a move", [](Changeable& m) { m.flipped = true; }},
      {"a step on the parameters", [](Changeable& m) { m.bent_gain = true; }},
      {"a step without gradients", [](Changeable& m) { m.learns_gain = false; }},
      {"a frozen parameter", [](Changeable& m) { m.W.set_requires_grad(false); }},
      {"an unregistered tensor", [](Changeable& m) { m.W = 2 * m.W.detach(); }},
      {"the type", [](Changeable& m) { m.to(torch::kFloat); }},
      {"another model", [](Changeable& m) { m.inner = small_model("pot", {{"columns", 3}}); }},
  }));
  CAPTURE(name);
  Changeable model;
  const auto v = random_visible(model, 5);
  free_energy(model, v);
  model.records = 0;
  free_energy(model, v);
  CHECK(model.records == 0);

  change(model);
  for (int call = 0; call < 3; ++call) {
    const auto rows = v.to(model.tensor_options());
    CHECK(relative_error(free_energy_and_gradients(model, rows, true),
                         free_energy_and_gradients(model, rows, false)) <
          (name == "the type" ? 1e-5 : 1e-12));
  }
}

TEST_CASE("training looks at the energy between steps only if a hook may have changed it") {
  const auto trained = [](Changeable& model, int64_t batch, bool general) {
    model.force_general_path(general);
    TrainOptions options{.epochs = 2, .batch = batch, .optimiser = "sgd"};
    options.self_check = false;
    options.on_epoch = [&](const EpochReport& report) { model.squashed = report.epoch > 0; };
    train(model, *make_objective("sm", model), random_visible(model, 100), options);
    return model.records + model.other_calls;
  };
  Changeable few, many, by_general_path;
  CHECK(trained(many, 4, false) == trained(few, 10, false));
  trained(by_general_path, 10, true);
  CHECK(relative_error(few.W, by_general_path.W) < 1e-10);

  Annealed fast, general;
  trained(fast, 10, false);
  trained(general, 10, true);
  CHECK(relative_error(fast.W, general.W) < 1e-10);
  CHECK(relative_error(fast.W, few.W) > 1e-3);
}

}  // namespace harmonium::test

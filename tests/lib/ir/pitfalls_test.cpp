#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/nn/modules/dropout.h>

#include "rows/visible_data.hpp"
#include "support/brute_force.hpp"
#include "support/models.hpp"
#include "training/measure.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

using torch::autograd::AutogradContext;

Custom over_reals(const std::function<Tensor(Custom&, const Tensor&)>& term) {
  return {{real(3)}, {}, {{"W", {3, 3}}, {"a", {3}}}, [term](Custom& m, auto& v, auto&) {
            return term(m, v).sum(1) + 0.5 * v.square().sum(1);
          }};
}

Tensor sm_loss(Model& model, const Tensor& v) {
  const auto terms = score_terms(model, v);
  return (terms.error + terms.variance - terms.curvature).mean();
}

/// softplus from steps with kinks, whose backward pass is exact, drops a derivative, or belongs to relu.
enum class Backward : uint8_t { right, saves_result, kinked, wrong };
struct Rectifier : torch::autograd::Function<Rectifier> {
  static Tensor forward(AutogradContext* context, const Tensor& x, int64_t kind) {
    context->save_for_backward({x, x.sigmoid()});
    context->saved_data["kind"] = kind;
    return static_cast<Backward>(kind) == Backward::kinked ? x.relu() : x.relu() + (-x.abs()).exp().log1p();
  }
  static std::vector<Tensor> backward(AutogradContext* context, std::vector<Tensor> upstream) {
    const auto saved = context->get_saved_variables();
    const std::array slopes{saved[0].sigmoid(), saved[1], (saved[0] > 0).to(saved[0].dtype()),
                            saved[0].tanh()};
    return {upstream[0] * slopes.at(context->saved_data["kind"].toInt()), Tensor()};
  }
};

}  // namespace

TEST_CASE("a buffer that switches on another function of h is noticed, however it is set") {
  const auto c = torch::zeros({}, torch::kDouble);
  Custom model({real(2)}, {real(2)}, {{"W", {2, 2}}}, [&](Custom& m, auto& v, auto& h) {
    return (0.5 * h["h"].square() - h["h"] * v.mm(m["W"]) + c * h["h"].pow(4) + v.square()).sum(1);
  });
  if (GENERATE(true, false)) model.register_buffer("c", c);
  const auto v = random_visible(model, 3);
  CHECK(absolute_error(free_energy(model, v), brute_force::free_energy(model, v)) < 1e-9);
  GENERATE(true, false) ? c.fill_(1) : c.data().fill_(1);
  const auto h = torch::arange(-6, 6, 0.01, torch::kDouble).view({-1, 1, 1});
  const auto masses = (h * v.mm(model["W"]) - 0.5 * h.square() - h.pow(4)).logsumexp(0) + std::log(0.01);
  CHECK(absolute_error(free_energy(model, v), (v.square() - masses).sum(1)) < 1e-9);
}

TEST_CASE("a changed index is noticed") {
  const auto partner = torch::tensor({0, 1});
  Custom model({real(2)}, {binary(2)}, {{"W", {2, 2}}}, [&](Custom& m, auto& v, auto& h) {
    return (h["h"] * h["h"].index_select(1, partner) * v.mm(m["W"])).sum(1);
  });
  model.register_buffer("partner", partner);
  const auto v = random_visible(model, 3);
  CHECK(absolute_error(free_energy(model, v), brute_force::free_energy(model, v)) < 1e-12);
  partner.copy_(partner.flip(0));
  CHECK(absolute_error(free_energy(model, v), brute_force::free_energy(model, v)) < 1e-12);
  CHECK(!explain(model).order.empty());
}

TEST_CASE("a term that is zero wherever a probe looks still counts") {
  const auto gate = [](const Tensor& v) { return (v.select(1, 0) - 10).relu(); };
  Custom coupled({real(2)}, {binary(2)}, {{"W", {2, 2}}}, [&](Custom& m, auto& v, auto& h) {
    return (v.mm(m["W"]) * h["h"]).sum(1) + gate(v) * h["h"].select(1, 0) * h["h"].select(1, 1);
  });
  const auto open = random_visible(coupled, 3) + 12;
  CHECK(absolute_error(free_energy(coupled, open), brute_force::free_energy(coupled, open)) < 1e-12);

  Custom bent({real(2)}, {spin(2)}, {{"W", {2, 2}}}, [&](Custom& m, auto& v, auto& h) {
    return (v.mm(m["W"]) * h["h"] + gate(v).unsqueeze(1) * h["h"].exp()).sum(1);
  });
  bent.force_general_path(GENERATE(false, true));
  const auto far = torch::full({1, 2}, 20.0, torch::kDouble);
  CHECK(relative_error(free_energy(bent, far), brute_force::free_energy(bent, far)) < 1e-12);

  Custom quartic({real(2)}, {binary(2)}, {{"W", {2, 2}}}, [&](Custom& m, auto& v, auto& h) {
    return (v.mm(m["W"]) * h["h"] + v.square()).sum(1) + v.sum(1).square() + gate(v).pow(4);
  });
  CHECK_THROWS_WITH(decode(quartic, torch::ones({1, 2}, torch::kDouble)),
                    ContainsSubstring("not a quadratic"));
}

TEST_CASE("separable spellings of a hidden block are accepted") {
  using Spelling = Tensor (*)(Custom&, const Tensor& h, const Tensor& u);
  const auto spelling = GENERATE(
      as<Spelling>(), [](Custom&, const Tensor& h, const Tensor& u) { return (h - u).norm(2, 1).square(); },
      [](Custom&, const Tensor& h, const Tensor& u) { return torch::einsum("bi,bi->b", {h, h - u}); },
      [](Custom& m, const Tensor& h, const Tensor& u) {
        return (h.mm(m["s"].exp().diag()) * h - h * u).sum(1);
      },
      [](Custom&, const Tensor& h, const Tensor& u) {
        return torch::mse_loss(h.flip(1), u, at::Reduction::None).sum(1);
      });
  Custom model({real(2)}, {real(2)}, {{"W", {2, 2}}, {"s", {2}}},
               [&](Custom& m, auto& v, auto& h) { return spelling(m, h["h"], v.mm(m["W"])); });
  const auto v = random_visible(model, 3);
  CHECK(absolute_error(free_energy(model, v), brute_force::free_energy(model, v)) < 1e-6);
}

TEST_CASE("smoothness that depends on a parameter follows its value") {
  auto model =
      over_reals([](Custom& m, const Tensor& v) { return (v.mm(m["W"]).square() + m["a"]).abs().sqrt(); });
  const auto v = random_visible(model, 3);
  set_all(model["a"], 0.5);
  CHECK(std::isfinite(sm_loss(model, v).item<double>()));
  set_all(model["a"], 0);
  CHECK_THROWS_WITH(sm_loss(model, v), ContainsSubstring("'sqrt'") && ContainsSubstring("reach zero"));
}

TEST_CASE("a custom function is judged on the data") {
  const auto with = [](Backward kind) {
    return over_reals([kind](Custom& m, const Tensor& v) {
      return Rectifier::apply(v.mm(m["W"]), static_cast<int64_t>(kind));
    });
  };
  auto right = with(Backward::right), saving = with(Backward::saves_result), kinked = with(Backward::kinked),
       wrong = with(Backward::wrong);
  auto plain = over_reals([](Custom& m, const Tensor& v) { return torch::softplus(v.mm(m["W"])); });
  const auto v = random_visible(plain, 5);
  CHECK(relative_error(sm_loss(right, v), sm_loss(plain, v)) < 1e-12);
  CHECK_THROWS_WITH(sm_loss(saving, v), ContainsSubstring("second derivative"));
  CHECK_THROWS_WITH(sm_loss(kinked, v), ContainsSubstring("not smooth"));
  CHECK_NOTHROW(score(kinked, v));
  CHECK_THROWS_WITH(score(wrong, v), ContainsSubstring("not the slope"));
}

TEST_CASE("a coupling behind a raw pointer is found on the batch that shows it") {
  Custom model({real(2)}, {binary(2)}, {{"W", {2, 2}}}, [](Custom& m, const Tensor& v, auto& h) {
    const auto bits = h["h"].detach().contiguous();
    const auto copy = torch::from_blob(bits.data_ptr(), bits.sizes(), bits.options()).clone();
    return (v.mm(m["W"]) * h["h"]).sum(1) + (v.select(1, 0) - 10).relu() * copy.prod(1);
  });
  const auto near = random_visible(model, 3);
  CHECK(absolute_error(free_energy(model, near), brute_force::free_energy(model, near)) < 1e-12);
  CHECK_THROWS_WITH(free_energy(model, near + 20), ContainsSubstring("coupled to each other on this batch"));
}

TEST_CASE("dropout has one mask for a row and its flips, and is off in evaluation") {
  torch::nn::Dropout dropout(0.5);
  // Unit 3 has no effect, so its flip must change nothing.
  Custom model({binary(4)}, {binary(6)}, {{"W", {3, 6}}}, [&](Custom& m, auto& v, auto& h) {
    return -(dropout(v.slice(1, 0, 3).mm(m["W"])) * h["h"]).sum(1);
  });
  model.register_module("dropout", dropout);
  const auto v = random_visible(model, 9);
  torch::manual_seed(1);
  const auto flips = flip_differences(model, v);
  CHECK(flips.select(1, 3).abs().max().item<double>() < 1e-14);
  auto flipped = v.clone();
  flipped.select(1, 0).neg_().add_(1);
  const auto seeded = [&](const Tensor& rows) { return torch::manual_seed(1), free_energy(model, rows); };
  CHECK(absolute_error(flips.select(1, 0), seeded(flipped) - seeded(v)) < 1e-14);
  CHECK_THROWS_WITH(log_partition(model), ContainsSubstring("eval()"));
  CHECK_NOTHROW(train(model, *make_objective("pl", model), v, {.epochs = 2}));

  const auto codes = features(model, v).values;
  CHECK(model.is_training());
  CHECK(absolute_error(codes, v.slice(1, 0, 3).mm(model["W"]).sigmoid()) < 1e-14);
  model.eval();
  CHECK(encode(model, v).equal(codes));
}

TEST_CASE("high powers and long products stay in the range of float32") {
  const bool by_products = GENERATE(false, true);
  Custom model({real(1)}, {}, {{"a", {}}}, [&](Custom&, const Tensor& v, auto&) {
    const auto base = 1 + v.square() / 1000;
    auto power = by_products ? base : base.pow(15);
    for (int i = 1; by_products && i < 15; ++i) power = power * base;
    return power.sum(1);
  });
  model.to(torch::kFloat);
  const auto v = torch::full({1, 1}, 30.0);
  CHECK(route(model, "score_terms") == "fast");
  CHECK(relative_error(free_energy(model, v), torch::tensor(std::pow(1.9, 15))) < 1e-5);
  CHECK(relative_error(score(model, v), torch::tensor(-0.9 * std::pow(1.9, 14))) < 1e-5);
  CHECK(relative_error(score_terms(model, v).curvature,
                       torch::tensor(0.03 * std::pow(1.9, 14) + 0.756 * std::pow(1.9, 13))) < 1e-5);
}

TEST_CASE("a tensor with two names is counted once") {
  const std::string objective = GENERATE("pl", "ml", "fpcd");
  std::vector<Tensor> gradients, trained;
  for (const bool tied : {false, true}) {
    // Large enough for the general path and log Z to work in chunks.
    const auto model = small_model("rbm", {{"columns", 150}, {"hidden", 14}}, 0.1);
    const auto W = parameter(*model, "W");
    if (tied) model->register_parameter("again", W);
    model->force_general_path();
    const auto v = random_visible(*model, 60);
    detail::start_and_measure(*model, *make_objective(objective, *model), v, 0, detail::Pass::gradient);
    gradients.push_back(W.grad().clone());
    train(*model, *make_objective(objective, *model), v, {.epochs = 2, .weight_decay = 0.1});
    trained.push_back(W);
  }
  CHECK(relative_error(gradients[1], gradients[0]) < 1e-12);
  CHECK(relative_error(trained[1], trained[0]) < 1e-12);
}

TEST_CASE("a network with layer_norm has the true gradient of sm") {
  auto model = over_reals(
      [](Custom& m, const Tensor& v) { return torch::layer_norm(v.mm(m["W"]), {3}, m["a"]).tanh(); });
  model.force_general_path(GENERATE(false, true));
  const auto v = random_visible(model, 5);
  const auto slopes = brute_force::derivatives(model, v, 1e-3);
  const auto expected = (0.5 * slopes.gradient.square().sum(1) - slopes.laplacian).mean();
  CHECK(relative_error(detail::derivative(sm_loss(model, v), model["W"], false),
                       detail::derivative(expected, model["W"], false)) < 1e-5);
}

TEST_CASE("every mode gives the same numbers") {
  const std::string name = GENERATE("rbm", "grbm", "mpot", "mlp", "potts");
  const bool general = GENERATE(false, true);
  CAPTURE(name, general);
  const auto everything = [&](Model& model) {
    model.force_general_path(general);
    const auto v = random_visible(model, 6);
    auto generator = make_generator(0);
    NamedTensors all{{"F", free_energy(model, v)}, {"samples", advance(model, {v}, 2, generator).v}};
    if (!model.hidden_layer().empty()) all["reconstruction"] = reconstruct(model, v);
    if (!model.visible_layer().front().units.discrete()) all["score"] = score(model, v);
    for (const auto& objective : objective_names(model))
      all[objective] = (*make_objective(objective, model))(model, {v}, generator).value;
    all["log Z"] = torch::tensor(log_likelihood(model, detail::to_file_columns(model.visible_layer(), v),
                                                {.chains = 4, .temperatures = 3})
                                     .log_z.value);
    train(model, *make_objective("nce", model), detail::to_file_columns(model.visible_layer(), v),
          {.epochs = 1});
    all["trained"] = model.parameters().front().detach().clone();
    return all;
  };
  const auto expected = everything(*small_model(name));
  const auto require_same = [&](const NamedTensors& actual) {
    for (const auto& [key, value] : expected) {
      CAPTURE(key);
      CHECK(absolute_error(actual.at(key), value) < 1e-10);
    }
  };
  {
    const torch::NoGradGuard no_gradients;
    require_same(everything(*small_model(name)));
  }
  const auto made_outside = small_model(name);
  {
    const c10::InferenceMode inference;
    require_same(everything(*made_outside));
    require_same(everything(*small_model(name)));
    CHECK(check(*small_model(name), {.objectives = {"nce"}}));
  }
  CHECK_NOTHROW(free_energy(*made_outside, random_visible(*made_outside, 6)).sum().backward());
}

}  // namespace harmonium::test

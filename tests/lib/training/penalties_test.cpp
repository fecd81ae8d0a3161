#include <torch/optim/adam.h>

#include "support/models.hpp"
#include "training/updater.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

using Kind = Penalty::Kind;

Tensor exact_rows(Model& model, int64_t rows, uint64_t seed) {
  auto generator = make_generator(seed);
  return all_states(model.visible_layer())
      .index_select(0, torch::multinomial(exact_probabilities(model), rows, true, generator));
}

std::shared_ptr<Model> fresh(const std::string& name, const Options& options) {
  auto model = make_model(name, options);
  model->to(torch::kDouble);
  return model;
}

/// A ring with couplings of alternate signs.
std::shared_ptr<Model> planted_ring(int64_t spins) {
  auto model = fresh("ising", {{"columns", spins}});
  const auto ring = torch::eye(spins, torch::kDouble).roll(1, 1) * (0.8 * (torch::arange(spins) % 2) - 0.4);
  set_values(parameter(*model, "J"), ring + ring.t());
  set_all(parameter(*model, "field"), 0.1);
  return model;
}

TrainOptions whole_batches(const std::vector<Penalty>& penalties) {
  return {.epochs = 0, .lbfgs_iterations = 300, .self_check = false, .penalties = penalties};
}

/// Of the summed loss, in one of a pair's two places.
Tensor pair_gradient(Model& model, const Dataset& data) {
  auto generator = make_generator(0);
  const auto loss = (*make_objective("pl", model))(model, to_batch(model, data), generator).value;
  return 2 * data.rows() * detail::derivative(loss, parameter(model, "J"), false);
}

}  // namespace

TEST_CASE("each penalty reaches the conditions for a minimum, with each pair counted once") {
  const auto kind = GENERATE(Kind::l2, Kind::l1, Kind::group);
  CAPTURE(kind);
  auto generator = make_generator(2);
  const auto codes = torch::randint(3, {400, 4}, generator, torch::kDouble);
  codes.slice(0, 0, 200).select(1, 1).copy_(codes.slice(0, 0, 200).select(1, 0));
  const auto model = fresh("potts", {{"columns", 4}, {"states", 3}});
  const double strength = kind == Kind::group ? 45 : 20;
  train(*model, *make_objective("pl", *model), codes, whole_batches({{"J", kind, strength}}));
  const auto J = parameter(*model, "J").detach(), gradient = pair_gradient(*model, codes);
  const auto size = [&](const Tensor& x) {
    return kind == Kind::group ? x.square().sum({1, 3}, true).sqrt().expand_as(x) : x.abs();
  };
  const auto pull = kind == Kind::l2 ? 2 * J : J / size(J);
  CHECK((gradient + strength * pull).masked_select(size(J) > 0).abs().max().item<double>() < 1e-3);
  CHECK(size(gradient).masked_select(size(J) == 0).max().item<double>() <= strength);
  if (kind != Kind::l2) CHECK(J[2].count_nonzero().item<int64_t>() == 0);

  const auto optimiser = GENERATE("adam", "sgd");
  const auto stepped = fresh("potts", {{"columns", 4}, {"states", 3}});
  train(*stepped, *make_objective("pl", *stepped), codes,
        {.epochs = 600,
         .batch = 400,
         .optimiser = optimiser,
         .learning_rate = optimiser == std::string("sgd") ? 0.1 : 0.03,
         .momentum = 0.8,
         .self_check = false,
         .penalties = {{"J", kind, strength}}});
  CHECK(absolute_error(parameter(*stepped, "J"), J) < 0.01);
  CHECK((parameter(*stepped, "J") == 0).equal(J == 0));
}

TEST_CASE("L1 with the extended BIC recovers a planted graph, and validation keeps all its edges") {
  const auto truth = planted_ring(10), model = fresh("ising", {{"columns", 10}});
  const auto data = exact_rows(*truth, 3000, GENERATE(1, 2)), edges = parameter(*truth, "J") != 0;
  const auto objective = make_objective("pl", *model);
  auto options = whole_batches({{"J", Kind::l1}});
  options.lbfgs_iterations = 15;
  options.validation = exact_rows(*truth, 1000, 9);
  const auto by_validation = choose_strength(*model, *objective, data, options, 0, "validation");
  CHECK(std::ranges::min(by_validation.fits, {}, &PenaltyPath::Fit::criterion).nonzero >= 20);
  options.penalties[0].strength = choose_strength(*model, *objective, data, options, 0, "ebic").best_strength;
  CHECK(parameter(*model, "J").count_nonzero().item<int64_t>() == 0);
  train(*model, *objective, data, options);
  CHECK((parameter(*model, "J") != 0).equal(edges));
}

TEST_CASE("95% intervals cover 92 to 98% over seeded repeats") {
  // 150 repeats of 10 intervals put each bound over 3 standard errors away, even if half were redundant.
  const auto truth = planted_ring(4);
  const auto states = all_states(truth->visible_layer());
  double covered = 0, total = 0;
  for (uint64_t seed = 0; seed < 150; ++seed) {
    auto generator = make_generator(seed);
    Dataset data(states);
    data.weights = torch::multinomial(exact_probabilities(*truth), 1000, true, generator).bincount({}, 16);
    const auto model = fresh("ising", {{"columns", 4}});
    const auto objective = make_objective("pl", *model);
    auto options = whole_batches({});
    options.lbfgs_iterations = 15;
    train(*model, *objective, data, options);
    for (const auto& [name, error] : standard_errors(*model, *objective, data)) {
      const auto once = error.dim() == 2 ? error.triu(1) > 0 : error > 0;
      covered += (((parameter(*model, name) - parameter(*truth, name)).abs() < 1.96 * error) & once)
                     .sum()
                     .item<double>();
      total += once.sum().item<double>();
    }
  }
  REQUIRE(total == 1500);
  CHECK(std::abs(covered / total - 0.95) < 0.03);
}

TEST_CASE("the sandwich of a Gaussian's mean by score matching is the textbook's") {
  Custom model({real(1)}, {}, {{"mean", {1}}}, [](Custom& m, const Tensor& v, const Hidden& /*h*/) {
    return 0.5 * (v - m["mean"]).square().sum(1);
  });
  auto generator = make_generator(1);
  const auto x = 3 * torch::rand({50, 1}, generator, torch::kDouble);
  set_values(model["mean"], x.mean(0));
  CHECK(relative_error(standard_errors(model, *make_objective("sm", model), x).at("mean"),
                       x.std(false) / std::sqrt(50)) < 1e-6);
}

TEST_CASE("Adam on a symmetric matrix's triangle is LibTorch's Adam, also once the symmetry ends") {
  auto generator = make_generator(1);
  const auto ours = torch::zeros({64, 16, 64, 16}).requires_grad_(),
             theirs = torch::zeros_like(ours).requires_grad_();
  const TrainOptions options{.learning_rate = 0.1, .momentum = 0.9, .weight_decay = 0.3};
  torch::optim::Adam reference({theirs}, torch::optim::AdamOptions(0.1).weight_decay(0.3));
  NamedTensors state;
  for (int64_t step = 0; step < 4; ++step) {
    detail::Updater updater({{"J", ours}}, options);
    updater.restore(state);
    const auto noise = torch::randn(ours.sizes(), generator);
    theirs.mutable_grad() = step < 2 ? (noise + noise.permute({2, 3, 0, 1})).contiguous() : noise;
    ours.mutable_grad() = theirs.grad().clone();
    updater.update(step, 4);
    reference.step();
    updater.save(state);
    CHECK(state.at("optimiser/first/J").numel() == (step < 2 ? 1024 * 1025 / 2 : 1024 * 1024));
    CHECK(absolute_error(ours, theirs) < 1e-5);
  }
}

TEST_CASE("a skipped cell has no term in pseudo-likelihood, and no say in the others") {
  const auto model = small_model("potts", {{"columns", 5}, {"states", 6}});
  model->force_general_path(GENERATE(false, true));
  auto generator = make_generator(1);
  const auto present = torch::rand({30, 5}, generator) < 0.7;
  const auto codes = torch::randint(6, {30, 5}, generator, torch::kLong);
  const auto x = (torch::one_hot(codes, 6) * present.unsqueeze(2)).to(torch::kDouble);
  auto J = parameter(*model, "J").detach();
  J = 0.5 * (J + J.permute({2, 3, 0, 1})) * (1 - torch::eye(5)).view({5, 1, 5, 1});
  const auto log_p = (torch::einsum("rjb,iajb->ria", {x, J}) + parameter(*model, "field")).log_softmax(2);
  const auto summary =
      train(*model, *make_objective("pl", *model), torch::where(present, codes.to(torch::kDouble), NAN),
            {.epochs = 0, .initialise = false, .skip_missing = true});
  CHECK(std::abs(summary.history.front().metrics.at("loss") + (x * log_p).sum().item<double>() / 30) < 1e-9);
}

}  // namespace harmonium::test

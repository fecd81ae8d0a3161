#include "rows/visible_data.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

std::shared_ptr<Model> random_model(const std::string& name, uint64_t seed, double size) {
  auto model = small_model(name, {{"columns", name == "rbm" ? 8 : 3}, {"hidden", 4}});
  auto generator = make_generator(seed);
  for (const auto& values : model->parameters()) values.detach().normal_(0, size, generator);
  return model;
}

Tensor samples_of(Model& model, uint64_t seed) {
  auto generator = make_generator(seed);
  return advance(model, start_chains(model, 200, generator), 50, generator).v;
}

}  // namespace

TEST_CASE("the exact likelihood is that of the joint energy's own sum") {
  const auto model = small_model(GENERATE("rbm", "ising", "potts"), {{"columns", 3}});
  const auto states = all_states(model->visible_layer());
  const auto codes = states.size(1) == 3 ? states : states.view({-1, 3, 3}).argmax(2);
  const auto result = log_likelihood(*model, codes);
  CHECK(result.method == "exact");
  CHECK(std::abs(result.log_likelihood.value - exact_probabilities(*model).log().mean().item<double>()) <
        1e-12);
}

TEST_CASE("AIS's error bars cover the truth at least as often as they claim") {
  const std::string name = GENERATE("rbm", "grbm");
  CAPTURE(name);
  constexpr int models = 100;
  std::vector<double> misses, errors;
  for (uint64_t seed = 0; seed < models; ++seed) {
    const auto model = random_model(name, seed, name == "rbm" ? 1 : 0.5);
    const auto result =
        log_likelihood(*model, samples_of(*model, seed),
                       {.method = "ais", .temperatures = name == "rbm" ? 100 : 30, .seed = seed});
    misses.push_back((result.log_z.value - log_partition(*model).item<double>()) / result.log_z.error);
    errors.push_back(result.log_z.error);
  }
  const auto z = torch::tensor(misses);
  for (const auto& [reach, share] : {std::pair(1, 0.683), std::pair(2, 0.954)}) {
    const auto covered = (z.abs() < reach).sum().item<double>() / models;
    CAPTURE(reach, covered);
    CHECK(covered > share - 3.5 * std::sqrt(share * (1 - share) / models));
  }
  // An error bar is at least 0.01, for mass that all 100 chains may have missed. These need little more.
  CHECK(torch::tensor(errors).median().item<double>() < 0.03);
  CHECK(std::abs(z.mean().item<double>()) < 4 / std::sqrt(models));
}

TEST_CASE("AIS agrees with enumeration for large weights, pairwise models and other hidden families") {
  Custom rectified(
      {spin(4)}, {positive(2), one_hot(1, 2)}, {{"W", {4, 2}}, {"U", {4, 2}}},
      [](Custom& m, auto& v, auto& h) {
        return (h["h"] * (0.5 * h["h"] - v.mm(m["W"])) + v.mm(m["U"]) * h["g"].flatten(1)).sum(1);
      });
  const std::vector models{random_model("rbm", 1, 5), small_model("ising"),
                           small_model("potts", {{"columns", 2}}),
                           std::shared_ptr<Model>(&rectified, [](Model*) {})};
  for (const auto& model : models) {
    const auto data = detail::to_file_columns(model->visible_layer(), random_visible(*model, 50));
    const auto result = log_likelihood(*model, data, {.method = "ais", .temperatures = 500});
    CHECK(result.warning.empty());
    CHECK(std::abs(result.log_z.value - log_partition(*model).item<double>()) < 4 * result.log_z.error);
  }
}

TEST_CASE("AIS agrees with quadrature for mPoT in two dimensions") {
  const auto model = small_model("mpot", {{"columns", 2}}, 0.8);
  const auto axis = torch::linspace(-15, 15, 601, torch::kDouble);
  const auto expected =
      (-free_energy(*model, torch::cartesian_prod({axis, axis}))).logsumexp(0).item<double>() +
      2 * std::log(0.05);
  const auto result = log_likelihood(*model, random_visible(*model, 100), {.temperatures = 300});
  CHECK(result.method == "ais");
  CHECK(result.log_z.error < 0.05);
  CHECK(std::abs(result.log_z.value - expected) < 4 * result.log_z.error);
}

TEST_CASE("annealing works on the positive half-line") {
  Custom model({positive(2)}, {}, {{"c", {}}}, [](Custom& m, auto& v, auto&) {
    return v.sum(1) - (v.select(1, 0) + m["c"] * v.select(1, 1)).log();
  });
  set_all(model["c"], 2);  // Z = E[x + 2y] = 3 under unit exponentials.
  const auto result = log_likelihood(model, random_visible(model, 100), {.temperatures = 300});
  CHECK(std::abs(result.log_z.value - std::log(3)) < 4 * result.log_z.error);
}

TEST_CASE("AIS is exact on zero weights, for any number of chains") {
  const auto model = small_model(GENERATE("rbm", "grbm", "ising"));
  set_all(model->parameters().front(), 0);
  const auto result =
      log_likelihood(*model, random_visible(*model, 10), {.method = "ais", .chains = GENERATE(1, 7)});
  CHECK(std::abs(result.log_z.value - log_partition(*model).item<double>()) < 1e-12);
  CHECK(result.log_z.error == 0);
}

TEST_CASE("reverse AIS errs the other way, and closes in with more temperatures") {
  const auto model = random_model("rbm", 3, 2);
  const auto data =
      all_states(model->visible_layer())
          .index_select(0, torch::multinomial(exact_probabilities(*model), 2000, true, make_generator(0)));
  const auto truth = log_partition(*model).item<double>();
  const auto reverse = [&](int64_t temperatures) {
    return log_likelihood(*model, data,
                          {.method = "raise",
                           .chains = 2000,
                           .temperatures = temperatures,
                           .base_data = random_visible(*model, 50)})
        .log_z;
  };
  const auto hasty = reverse(3), slow = reverse(300);
  CHECK(hasty.value - truth > 4 * hasty.error);
  CHECK(slow.value - truth > -4 * slow.error);
  CHECK(slow.value - truth < 0.1 * (hasty.value - truth));
}

TEST_CASE("AIS needs few temperatures for weak weights, even from a base that is far away") {
  const auto model = small_model("rbm", {{"columns", 200}, {"hidden", 4}}, 0.02);
  set_all(parameter(*model, "visible_bias"), -3);
  for (const auto& rows : {samples_of(*model, 0), random_visible(*model, 200)}) {
    const auto result = log_likelihood(*model, rows, {.method = "ais", .temperatures = 10});
    CHECK(result.warning.empty());
    CHECK(std::abs(result.log_z.value - log_partition(*model).item<double>()) < 4 * result.log_z.error);
  }
}

TEST_CASE("annealings that disagree give a bracket and a warning") {
  // Many small machines side by side have more modes than a search can list, and a log Z that is a sum.
  constexpr int64_t copies = 100;
  const auto one = random_model("rbm", 3, 2),
             all = small_model("rbm", {{"columns", 8 * copies}, {"hidden", 4 * copies}});
  set_values(parameter(*all, "W"), torch::block_diag(std::vector(copies, parameter(*one, "W"))));
  for (const auto* name : {"visible_bias", "hidden_bias"})
    set_values(parameter(*all, name), parameter(*one, name).repeat(copies));
  const auto truth = copies * log_partition(*one).item<double>();
  const auto result = log_likelihood(*all, random_visible(*all, 100), {.temperatures = 4});
  CHECK(!result.converged);
  CHECK_THAT(result.warning, ContainsSubstring("--temperatures"));
  CHECK(result.log_z_lower_bound <= result.log_z.value);
  CHECK(result.bracket.first < truth);
  CHECK(truth < result.bracket.second);
}

TEST_CASE("annealing finds a wide mode that has a narrow one inside it") {
  // Both are standard normal but for their scale, and the rows come from the narrow one, which weighs a
  // tenth.
  constexpr int64_t columns = 40;
  const auto model = small_model("mixture", {{"columns", columns}, {"hidden", 2}});
  set_all(parameter(*model, "means"), 0);
  set_values(parameter(*model, "log_sigma"), torch::tensor({0.0, 2.0}).expand({columns, 2}));
  set_values(parameter(*model, "hidden_bias"), torch::tensor({0.1, 0.9}).log());
  const auto result =
      log_likelihood(*model, random_visible(*model, 500), {.method = "ais", .temperatures = 200});
  CHECK(result.converged);
  CHECK(std::abs(result.log_z.value - log_partition(*model).item<double>()) < 4 * result.log_z.error);
}

}  // namespace harmonium::test

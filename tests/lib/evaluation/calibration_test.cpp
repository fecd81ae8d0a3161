// Annealing's error bars, held against the true log Z of trained models.
#include "support/models.hpp"

namespace harmonium::test {
namespace {

constexpr int64_t training_rows = 2000;

Tensor kinds_of_rows(int64_t kinds) {
  return torch::multinomial(torch::rand({kinds}).square() + 0.02, training_rows, true);
}

/// Copies of a few rows, each with its own density of ones, in which some bits are flipped.
Tensor prototypes(int64_t columns) {
  const auto centres = torch::rand({12, columns}) < torch::rand({12, 1});
  return centres.index_select(0, kinds_of_rows(12)) ^ (torch::rand({training_rows, columns}) < 0.05);
}

/// Categories that mostly follow a row's kind.
Tensor categories(int64_t columns, int64_t states) {
  const auto usual = torch::randint(states, {6, columns}).index_select(0, kinds_of_rows(6));
  return torch::where(torch::rand({training_rows, columns}) < 0.8, usual,
                      torch::randint(states, {training_rows, columns}));
}

/// Rates of rare words, under one of a few topics.
Tensor rates(int64_t columns) {
  return torch::randn({5, columns}).mul(1.5).exp().index_select(0, kinds_of_rows(5));
}

/// Filled ellipses, in which the neighbours give nearly every pixel away.
Tensor blobs() {
  const auto axis = torch::linspace(-1, 1, 20);
  const auto along = [&] {
    return ((axis - 0.3 * torch::randn({training_rows, 1})) / (0.3 + torch::rand({training_rows, 1})))
        .square();
  };
  return (along().unsqueeze(1) + along().unsqueeze(2) < 1).flatten(1);
}

Tensor clusters(int64_t columns) {
  return 1.5 * torch::randn({4, columns}).index_select(0, kinds_of_rows(4)) +
         0.4 * torch::randn({training_rows, columns});
}

Tensor heavy_tails(int64_t columns) {
  return (torch::randn({training_rows, columns}) * torch::randn({training_rows, 1}).mul(0.5).exp())
      .mm(torch::randn({columns, columns}) / std::sqrt(columns) + torch::eye(columns));
}

Tensor data_named(const std::string& name) {
  const std::map<std::string, std::function<Tensor()>> makers{
      {"prototypes", [] { return prototypes(150); }},
      {"few bits", [] { return prototypes(16); }},
      {"spins", [] { return 2 * prototypes(16) - 1; }},
      {"one-hot codes", [] { return torch::one_hot(categories(15, 5), 5).flatten(1); }},
      {"categories", [] { return categories(8, 4); }},
      {"words", [] { return torch::poisson(0.03 * rates(100)) > 0; }},
      {"counts", [] { return torch::poisson(rates(12)); }},
      {"blobs", blobs},
      {"clusters", [] { return clusters(20); }},
      {"heavy tails", [] { return heavy_tails(10); }},
      {"plane clusters", [] { return clusters(2); }},
      {"plane tails", [] { return heavy_tails(2); }},
      {"positive", [] { return (0.5 * clusters(2)).exp(); }}};
  return (makers.contains(name) ? makers.at(name)() : load_data(name).values.flatten(1)).to(torch::kFloat);
}

/// A mixture of Gamma distributions, whose hidden units are bits.
std::shared_ptr<Model> gamma_machine() {
  auto model = std::make_shared<Custom>(
      std::vector{positive(2)}, std::vector{binary(3)},
      Custom::Shapes{{"rate", {4, 2}}, {"shape", {4, 2}}, {"bias", {3}}}, [](Custom& m, auto& v, auto& h) {
        const auto on = torch::constant_pad_nd(h["h"], {0, 1}, 1);
        return (v * on.mm(m["rate"].exp()) - v.log() * on.mm(m["shape"].exp())).sum(1) - h["h"].mv(m["bias"]);
      });
  model->to(torch::kFloat);
  return model;
}

struct Case {
  std::string model;
  std::string hidden;
  std::string data;
  std::string objective;
};

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  using Names = std::vector<std::string>;
  const auto add = [&](const Names& models, const std::string& hidden, const Names& sets,
                       const Names& objectives) {
    for (const auto& model : models) {
      for (const auto& set : sets) {
        for (const auto& objective : objectives) cases.push_back({model, hidden, set, objective});
      }
    }
  };
  add({"rbm"}, "14", {"blobs", "prototypes", "one-hot codes", "words", "bars"},
      {"pl", "rm", "mpf", "cd", "sml", "nce"});
  add({"rbm"}, "14", {"few bits", "one-hot codes", "prototypes"}, {"gsm"});  // It diverges on the others.
  add({"centred-rbm"}, "100", {"few bits"}, {"pl", "rm", "cd", "sml"});
  add({"linear-rbm"}, "4", {"few bits"}, {"pl", "rm", "sml"});
  add({"dbm"}, "8,6", {"bars", "prototypes"}, {"cd", "sml"});
  add({"ising"}, "", {"spins"}, {"pl", "rm", "mpf", "gsm"});
  add({"potts"}, "", {"categories"}, {"pl", "rm", "cd"});
  add({"sequence-rbm"}, "4", {"categories"}, {"pl", "sml"});
  add({"poisson-rbm"}, "8", {"counts"}, {"pl", "cd", "sml"});
  add({"grbm", "mixture"}, "10", {"clusters", "heavy tails", "edges", "ring"}, {"sm", "dsm", "cd", "ml"});
  add({"mlp"}, "32,32", {"plane clusters", "plane tails", "ring"}, {"sm", "dsm", "nce"});
  add({"mpot", "mcrbm", "ssrbm", "hopfield"}, "6", {"plane clusters", "plane tails"}, {"sm", "dsm"});
  add({"gamma"}, "", {"positive"}, {"sm", "dsm", "cd"});
  return cases;
}

/// By the trapezoid rule in the plane, in coordinates that reach far into the tails.
double integrated_log_z(Model& model) {
  constexpr int64_t points = 1201;
  constexpr double reach = 9;
  const auto t = torch::linspace(-reach, reach, points, torch::kDouble);
  const bool positive = model.visible_layer().front().units.support == "positive";
  const auto x = positive ? t.exp() : t.sinh(), log_slope = positive ? t : t.cosh().log();
  std::vector<Tensor> energies;
  for (const auto& part : torch::cartesian_prod({x, x}).split(1 << 14))
    energies.push_back(free_energy(model, part));
  const auto terms = torch::cartesian_prod({log_slope, log_slope}).sum(1) - torch::cat(energies);
  return terms.logsumexp(0).item<double>() + 2 * std::log(2 * reach / (points - 1));
}

struct Trial {
  double miss;        ///< The estimate less the truth.
  double half_width;  ///< Of the 95% interval.
};

Trial trial_of(const Case& given, uint64_t seed) {
  torch::manual_seed(seed);
  const auto data = data_named(given.data);
  Options options{{"columns", data.size(1)}};
  if (!given.hidden.empty()) options.set("hidden", given.hidden);
  if (given.data == "categories") options.set("states", 4);
  if (given.model == "mpot" || given.model == "mcrbm") options.set("covariance", 4);
  if (given.model == "mcrbm") options.set("filters", 4);
  const auto model = given.model == "gamma" ? gamma_machine() : make_model(given.model, options);
  train(*model, *make_objective(given.objective, *model), data,
        {.epochs = 1200 * 100 / data.size(0), .learning_rate = 0.01, .seed = seed, .self_check = false});
  const auto found = log_likelihood(*model, data, {.method = "ais", .seed = seed});

  const torch::NoGradGuard no_gradients;
  model->to(torch::kDouble);
  const double truth = data.size(1) == 2 && given.model != "grbm" && given.model != "mixture"
                           ? integrated_log_z(*model)
                           : log_partition(*model).item<double>();
  CHECK(found.log_z.value >= found.log_z_lower_bound);
  return {found.log_z.value - truth, 1.96 * found.log_z.error};
}

}  // namespace

TEST_CASE("annealing finds the log Z of trained models, within its error bar") {
  const auto given = GENERATE(Case{"rbm", "14", "blobs", "pl"}, Case{"rbm", "14", "prototypes", "rm"},
                              Case{"grbm", "10", "clusters", "sm"}, Case{"ising", "", "spins", "pl"});
  CAPTURE(given.model, given.data);
  const auto [miss, half_width] = trial_of(given, 0);
  CHECK(half_width < 0.3);
  CHECK(std::abs(miss) < 2 * half_width);
}

// ./run calibration
TEST_CASE("annealing's intervals cover the log Z of many trained models", "[.calibration]") {
  const auto cases = all_cases();
  const auto first = setting("FIRST_MODEL", 0), count = setting("MODELS", cases.size());
  std::vector<double> misses, half_widths;
  for (auto seed = first; seed < first + count; ++seed) {
    const auto& given = cases[seed % cases.size()];
    fmt::print("{:>4}  {:<13}{:<15}{:<5}", seed, given.model, given.data, given.objective);
    CHECK_NOTHROW([&] {
      const auto [miss, half_width] = trial_of(given, seed);
      fmt::print("off by {:+.3f}, with an interval of ±{:.3f}\n", miss, half_width);
      misses.push_back(std::abs(miss));
      half_widths.push_back(half_width);
    }());
    std::fflush(stdout);
  }
  const auto miss = torch::tensor(misses), half_width = torch::tensor(half_widths);
  const auto covered = (miss <= half_width).sum().item<double>() / static_cast<double>(count);
  fmt::print(
      "{:.1f}% of {} intervals cover the truth; their median half-width is {:.3f}, and the largest miss "
      "{:.3f}\n",
      100 * covered, count, half_width.median().item<double>(), miss.max().item<double>());
  CHECK(covered >= 0.9);
  CHECK(half_width.median().item<double>() < 0.3);
  CHECK(miss.max().item<double>() < 1);
}

}  // namespace harmonium::test

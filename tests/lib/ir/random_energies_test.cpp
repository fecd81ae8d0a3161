#include "derive/derivation.hpp"
#include "model/cache.hpp"
#include "model/layer.hpp"
#include "support/brute_force.hpp"
#include "support/models.hpp"
#include "support/random_energy.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium::test {
namespace {

using Tally = std::map<std::string, int>;

/// A loss and its gradient, as one vector.
Tensor with_gradient(const Model& model, const Tensor& loss, bool wants_gradient) {
  std::vector parts{loss.detach().view({1})};
  for (const auto& gradient :
       detail::derivatives(loss, wants_gradient ? model.parameters() : std::vector<Tensor>(), false))
    parts.push_back(gradient.flatten());
  return torch::cat(parts);
}

double disagreement(const Tensor& actual, const Tensor& expected) {
  return absolute_error(actual, expected) / std::max(1.0, expected.abs().max().item<double>());
}

/// The loss of this name, with F added so that it is tested too.
Tensor derived_loss(Model& model, const std::string& name, const Tensor& v) {
  auto energy = free_energy(model, v).mean();
  if (name == "F") return energy;
  if (name == "score") return energy + 0.5 * score(model, v).square().sum(1).mean();
  auto generator = make_generator(0);
  return energy + (*make_objective(name, model))(model, {v}, generator).value;
}

/// ½∇F′G∇F − div(G∇F) of each row, as it is written out for each domain.
Tensor loss_on_domain(Model& model, const Tensor& v, const Tensor& g, const Tensor& bends, double step) {
  const auto& units = model.visible_layer().front().units;
  const auto plain = 0.5 * g.square() - bends, along = (v * g).sum(1);
  const auto d = static_cast<double>(v.size(1));
  if (units.support == "interval")
    return ((v - units.low) * (units.high - v) * plain - (units.low + units.high - 2 * v) * g).sum(1);
  if (units.support == "region") return units.region->function(v) * plain.sum(1) + 2 * along;
  const auto radial = brute_force::bend_along(model, v, v, step) - 0.5 * along.square();
  return radial +
         (units.support == "sphere" ? plain.sum(1) + (d - 1) * along : (v * plain - (1 - d * v) * g).sum(1));
}

Tensor brute_loss(Model& model, const std::string& name, const Tensor& v, double step) {
  auto energy = brute_force::free_energy(model, v).mean();
  if (name == "F") return energy;
  if (name == "pl") return energy + brute_force::pseudo_likelihood(model, v);
  const auto [gradient, laplacian, bends] = brute_force::derivatives(model, v, step);
  if (const auto& units = model.visible_layer().front().units;
      name == "sm" && detail::has_domain(units) && !detail::is_angle(units))
    return energy + loss_on_domain(model, v, gradient, bends, step).mean();
  // With the weight w = v²: ½w(∂F)² − w∂²F − w′∂F.
  if (name == "sm" && model.visible_layer().front().units.support == "positive")
    return energy + (0.5 * (v * gradient).square() - v.square() * bends - 2 * v * gradient).sum(1).mean();
  return energy + (0.5 * gradient.square().sum(1) - (name == "sm" ? 1 : 0) * laplacian).mean();
}

std::string kind_of_refusal(const std::string& message) {
  for (const auto* kind :
       {"mixes rows", "coupled", "outside the families", "cannot be normalised", "not finite"}) {
    if (message.find(kind) != std::string::npos) return kind;
  }
  FAIL_CHECK("an unexpected refusal: " << message);
  return "other";
}

/// The most demanding loss that the model is not refused.
std::string loss_for(const RandomEnergy& energy, const Explanation& explanation) {
  const auto& units = energy.model->visible_layer().front().units;
  if (units.discrete()) return "pl";
  if (units.counts()) return "F";
  const auto &terms = explanation.routes.at("score_terms"), &slope = explanation.routes.at("score");
  CAPTURE(terms.reason, slope.reason);
  if (energy.smooth && units.support != "positive") CHECK(terms.path != "refused");
  if (energy.has_true_score) CHECK(slope.path != "refused");
  return terms.path != "refused" ? "sm" : slope.path != "refused" ? "score" : "F";
}

/// With its gradient. Autograd gives NaN at the tip of hypot, where a rectifier can put both arguments.
bool has_finite_slope(Model& model, const Tensor& v) {
  auto generator = make_generator(0);
  const auto& layer = model.hidden_layer();
  const auto h = layer.empty()
                     ? Hidden()
                     : Hidden(layer, detail::random_states(layer, v.size(0), v.options(), generator));
  const auto x = v.clone().requires_grad_();
  const auto slope = detail::derivative(model.energy(x, h), x, true);
  return with_gradient(model, slope.square().sum(), true).isfinite().all().item<bool>();
}

/// As a sum over the rows of a constant does. Brute force stacks rows, and so would see another energy.
bool depends_on_row_count(Model& model) {
  const auto v = random_visible(model, 1);
  return disagreement(brute_force::free_energy(model, v.repeat({2, 1}))[0],
                      brute_force::free_energy(model, v)[0]) > 1e-9;
}

void compare_with_brute_force(const RandomEnergy& energy, uint64_t seed, Tally& tally) {
  auto& model = *energy.model;
  detail::ModelCache::of(model)->force_fast_path = true;
  const auto explanation = explain(model);
  if (!explanation.exact) return void(++tally["sampled"]);
  if (!energy.derivable && depends_on_row_count(model)) return void(++tally["depends on the number of rows"]);
  const auto name = loss_for(energy, explanation);
  CAPTURE(name);
  // The library has squared the metric, which the tests of domains cover.
  if (!detail::Derivation(model).analysis().squared_metrics.empty())
    return void(++tally["singular at an edge"]);

  // Differences are of no use across a kink, which shows as a dependence on their step.
  Tensor v, expected;
  for (uint64_t draw = 0; draw < 4 && !expected.defined(); ++draw) {
    v = random_visible(model, 2, 4 * seed + draw);
    if (name != "pl" && energy.description.find("or rather") == std::string::npos &&
        energy.description.find("faint") != std::string::npos)
      v[0][0] = 5.1 + 0.1 * static_cast<double>(draw);
    expected = with_gradient(model, brute_loss(model, name, v, 1e-3), energy.has_true_score);
    const bool steady =
        name == "pl" || name == "F" ||
        disagreement(with_gradient(model, brute_loss(model, name, v, 2e-3), energy.has_true_score),
                     expected) < 2e-6;
    if (!steady || !expected.isfinite().all().item<bool>()) expected = Tensor();
  }
  if (!expected.defined()) return void(++tally["brute force has no answer"]);

  for (const bool general : {false, true}) {
    CAPTURE(general);
    model.force_general_path(general);
    const auto derived = with_gradient(model, derived_loss(model, name, v), energy.has_true_score);
    if (name == "score" && derived.isnan().any().item<bool>() && !has_finite_slope(model, v))
      return void(++tally["LibTorch's own derivative is NaN"]);
    CHECK(disagreement(derived, expected) < 1e-5);
    if (name != "pl" || explanation.visible_families.empty()) continue;
    auto generator = make_generator(seed);
    const auto h = detail::random_states(model.hidden_layer(), 1, torch::kDouble, generator);
    CHECK(absolute_error(visible_given(model, h).mean()[0], brute_force::visible_mean(model, h)) < 1e-9);
  }
  model.force_general_path(false);
  for (const auto* layer : {&model.visible_layer(), &model.hidden_layer()}) {
    for (const auto& block : *layer)
      ++tally[(layer == &model.hidden_layer() ? "hidden " : "visible ") + block.units.support];
  }
  if (detail::Derivation(model).analysis().tree) ++tally["hidden units along a tree"];
  std::set<std::string> routes;
  for (const auto& term : explain_step(model).terms)
    routes.insert(term.route.substr(0, term.route.find_first_of(":0123456789")));
  for (const auto& route : routes) ++tally["a term's route: " + route.substr(0, route.find(" for each"))];
  const auto* quantity = name == "pl"   ? "flip_differences"
                         : name == "sm" ? "score_terms"
                         : name == "F"  ? "free_energy"
                                        : "score";
  ++tally[fmt::format(
      "compared {}, {}", name,
      explanation.routes.at(quantity).path == "fast" ? "on both paths" : "with no fast path")];
}

Tally try_energies(uint64_t first, uint64_t count) {
  Tally tally;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const RandomEnergy energy(seed);
    std::string forced;
    const detail::ForcedThresholds forcing(random_thresholds(seed, forced));
    CAPTURE(seed, energy.description, forced);
    try {
      compare_with_brute_force(energy, seed, tally);
    } catch (const Error& error) {
      CAPTURE(error.what());
      if (std::string(error.what()).find("rules out summing or sampling") == std::string::npos)
        CHECK(!energy.derivable);
      ++tally["refused: " + kind_of_refusal(error.what())];
    } catch (const std::exception& error) {
      FAIL_CHECK(detail::message_of(error));
    }
  }
  return tally;
}

}  // namespace

TEST_CASE("both paths agree with brute force on random energies") {
  auto tally = try_energies(0, 150);
  // Agreement means little unless the fast paths were really taken.
  for (const auto* kind :
       {"compared sm, on both paths", "compared pl, on both paths", "compared sm, with no fast path",
        "a term's route: local Hessians", "a term's route: rank-one changes", "a term's route: local changes",
        "a term's route: one gradient"}) {
    CAPTURE(kind);
    CHECK(tally[kind] >= (std::string(kind).starts_with("compared") ? 5 : 1));
  }
}

// ./run energies
TEST_CASE("many random energies", "[.energies]") {
  for (const auto& [outcome, count] : try_energies(setting("FIRST_ENERGY", 0), setting("ENERGIES", 5000)))
    fmt::print("{:>6}  {}\n", count, outcome);
}

}  // namespace harmonium::test

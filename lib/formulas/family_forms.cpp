#include "formulas/family_forms.hpp"

#include "families/registry.hpp"
#include "model/layer.hpp"
#include "structure/program/program.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

using Naming = std::function<Formula(Formula)>;

Formula applied(const char* name, Formula x) { return function_of(name, {x}); }
Formula log_gamma(Formula x) { return function_of("log Γ", {x}, "torch.lgamma($0)"); }

FamilyForms with_one_statistic(Formula log_normaliser, Formula mean, Formula variance) {
  return {log_normaliser, {mean}, [variance](int64_t, int64_t) { return variance; }};
}

/// The sum of n bits.
FamilyForms binomial_forms(double n, Formula eta, const Naming& name) {
  const auto mean = name(n * applied("sigmoid", eta));
  return with_one_statistic(n * softplus_form(eta), mean, mean * (1 - 1 / n * mean));
}

FamilyForms categorical_forms(const Units& units, Formula eta, const Naming& name) {
  const bool pool = choices(units) > units.states;
  const auto over_states = [&](const std::string& function, int64_t width) {
    return whole_of(function + (pool ? "₀" : ""), {eta},
                    fmt::format("_{}($0, {}{})", function, units.states, pool ? ", pool=True" : ""), 1,
                    width);
  };
  const auto mean = name(over_states("softmax", units.width()));
  return {over_states("logsumexp", units.count()), {mean}, [=](int64_t i, int64_t j) {
            const auto of_state = [&](int64_t s) {
              return gathered(mean, index_range(s, units.count(), units.states));
            };
            return of_state(i) * ((i == j ? 1 : 0) - of_state(j));
          }};
}

FamilyForms gaussian_forms(const Formulas& eta, const Naming& name) {
  const auto precision = -2 * eta[1], variance = raised_to(precision, -1), mean = name(eta[0] / precision);
  return {0.5 * (raised_to(eta[0], 2) / precision - applied("log", precision) + mean->algebra->log_two_pi()),
          {mean, mean * mean + variance},
          [=](int64_t i, int64_t j) {
            return j == 0 ? variance : (i == 0 ? 2 * mean : 4 * mean * mean + 2 * variance) * variance;
          }};
}

FamilyForms gamma_forms(const Formulas& eta, const Naming& name) {
  const auto rate = -eta[0], shape = 1 + eta[1], mean = name(shape / rate);
  return {log_gamma(shape) - shape * applied("log", rate),
          {mean, function_of("ψ", {shape}, "torch.digamma($0)") - applied("log", rate)},
          [=](int64_t i, int64_t j) {
            return j == 0   ? mean / rate
                   : i == 0 ? raised_to(rate, -1)
                            : function_of("ψ′", {shape}, "_trigamma($0)");
          }};
}

/// With x = σt, the density of t is ∝ exp(zt − t²/2) on t > 0.
FamilyForms truncated_forms(const Formulas& eta, const Naming& name) {
  const auto precision = -2 * eta[1], z = eta[0] * raised_to(precision, -0.5);
  const auto moment = [=](int64_t k) {
    return function_of(fmt::format("M{}", k), {z}, fmt::format("_half_moment($0, {})", k)) *
           raised_to(precision, -0.5 * static_cast<double>(k));
  };
  const Formulas moments{name(moment(1)), moment(2)};
  return {function_of("L", {z}, "_half_log_mass($0)") - 0.5 * applied("log", precision), moments,
          [=](int64_t i, int64_t j) { return moment(i + j + 2) - moments[i] * moments[j]; }};
}

FamilyForms double_rectified_forms(const Formulas& eta, const Naming& name) {
  const auto above = truncated_forms({eta[0] + eta[2], eta[1] + eta[3]}, std::identity());
  const auto below = truncated_forms({-eta[0], eta[1]}, std::identity());
  const auto odds = above.log_normaliser - below.log_normaliser;
  const auto up = applied("sigmoid", odds), down = applied("sigmoid", -odds);
  const std::array<double, 4> signs{-1, 1, 0, 0};  // Tₛ below zero, in the statistics of −x
  const auto gap = [=](int64_t s) { return above.moments[s % 2] - signs.at(s) * below.moments[s % 2]; };
  Formulas moments;
  for (int64_t s = 0; s < 4; ++s)
    moments.push_back(up * above.moments[s % 2] + signs.at(s) * down * below.moments[s % 2]);
  moments[0] = name(moments[0]);
  return {below.log_normaliser + softplus_form(odds), moments, [=](int64_t i, int64_t j) {
            const auto [low, high] = std::minmax({i % 2, j % 2});
            return up * above.covariance(low, high) +
                   signs.at(i) * signs.at(j) * down * below.covariance(low, high) +
                   up * down * gap(i) * gap(j);
          }};
}

void require_built_in(const Family& family) {
  if (dynamic_cast<const BuiltInFamily*>(&family) == nullptr)
    throw Obstacle(fmt::format("the family '{}' is not one whose formulas are known", family.name()));
}

}  // namespace

Formula softplus_form(Formula x) { return function_of("softplus", {x}, "_softplus($0)"); }

FamilyForms family_forms(const Family& family, const Units& units, const Formulas& natural,
                         const Naming& name) {
  require_built_in(family);
  const auto eta = natural.front();
  const auto kind = family.name();
  if (kind == "Bernoulli" || kind == "binomial")
    return binomial_forms(count_limit(units).value_or(1), eta, name);
  if (units.states > 1) return categorical_forms(units, eta, name);
  if (kind == "Gaussian") return gaussian_forms(natural, name);
  if (kind == "Gamma") return gamma_forms(natural, name);
  if (kind == "truncated Gaussian") return truncated_forms(natural, name);
  if (kind == "double rectified") return double_rectified_forms(natural, name);
  const auto mean = name(applied(kind == "Poisson" ? "exp" : "tanh", eta));
  if (kind == "Poisson") return with_one_statistic(applied("exp", eta), mean, mean);
  return with_one_statistic(softplus_form(2 * eta) - eta, mean, 1 - mean * mean);
}

Formula base_measure_form(const Units& units, Formula x) {
  if (!has_base_measure(units)) return x->algebra->number(0);
  require_built_in(*families_on(units.support).front());
  const double n = count_limit(units).value_or(0);
  return std::isfinite(n) ? std::lgamma(n + 1) - log_gamma(1 + x) - log_gamma(n + 1 - x) : -log_gamma(1 + x);
}

}  // namespace harmonium::detail

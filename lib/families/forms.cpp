#include "families/forms.hpp"

#include <numbers>
#include "families/registry.hpp"
#include "ir/ops/arithmetic.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

FamilyForms asked_forms(const Family& family, const Naturals& given) {
  const Opaque unknown{fmt::format("the family '{}'", family.name()), {}};
  FamilyForms forms{
      given.ask(unknown, given.units.count(), &Conditional::log_normaliser), {}, [=](int64_t i, int64_t j) {
        return given.ask(unknown, given.units.count(),
                         [=](const Conditional& x) { return x.covariance(i, j); });
      }};
  for (int64_t s = 0; s < std::ssize(given.eta); ++s)
    forms.moments.push_back(given.ask(unknown, given.units.width(),
                                      [s](const Conditional& x) { return x.expected_statistic(s); }));
  return forms;
}

}  // namespace

FamilyForms FamilyForms::of_mean(const Var& log_normaliser, const Var& mean, const Var& variance) {
  return {log_normaliser, {mean}, [variance](int64_t, int64_t) { return variance; }};
}

void FamilyForms::require_positive(const Var& value, const char* name) {
  if (!is_surely_positive(value))
    requirements.push_back({value, [name](const Tensor& x) { detail::require_positive(x, name); }});
}

Var Naturals::ask(Opaque description, int64_t width,
                  const std::function<Tensor(const Conditional&)>& question) const {
  description.value = [make = conditional, question](std::vector<Tensor> natural) {
    natural[0] = natural[0].expand(
        {std::ranges::max(natural, {}, [](const Tensor& x) { return x.size(0); }).size(0), -1});
    return question(*make(natural));
  };
  return eta[0].with(opaque(*eta[0].program, std::move(description), {eta.begin(), eta.end()}, width));
}

void refuse_conditional(const Family& family, const Block& block, const Error& reason) {
  fail("the {} conditional of block '{}' cannot be normalised: {}", family.name(), block.name, reason.what());
}

FamilyForms family_forms(Program& program, const std::shared_ptr<const Family>& family, const Block& block,
                         const std::vector<Expr>& natural, const std::function<Var(const Var&)>& name) {
  const auto naming_block = [family, block](const auto& work) {
    return [=](const auto& values) {
      try {
        return work(values);
      } catch (const Error& reason) {
        refuse_conditional(*family, block, reason);
      }
    };
  };
  const auto make = [family, states = block.units.states](const std::vector<Tensor>& eta) {
    return family->conditional(eta, states);
  };
  Naturals given{{}, block.units, naming_block(make), name};
  for (const auto& eta : natural) given.eta.push_back({&program, eta});
  const auto* built_in = dynamic_cast<const BuiltInFamily*>(family.get());
  auto forms = built_in != nullptr ? built_in->forms(given) : asked_forms(*family, given);
  for (auto& requirement : forms.requirements) requirement.check = naming_block(requirement.check);
  return forms;
}

std::optional<Expr> fused_draw(Program& program, const std::shared_ptr<const Family>& family,
                               const Block& block, const Expr& given, const std::vector<Expr>& natural) {
  const auto forms = family_forms(program, family, block, natural);
  if (!forms.draw || !std::ranges::all_of(forms.requirements, &Expr::is_constant, &Requirement::value))
    return std::nullopt;
  const auto width = block.units.width();
  const auto noise = [width, normal = forms.normal_noise](const std::vector<Tensor>& x, Generator& source) {
    const std::array shape{x[0].size(0), width};
    return normal ? at::randn(shape, source, x[0].options()) : at::rand(shape, source, x[0].options());
  };
  return forms.draw(
      {&program, opaque(program, {.name = "noise", .value = {}, .draw = noise}, {given}, width)});
}

Var log_two_pi(const Var& like) {
  const Opaque symbol{.name = "log 2π", .value = {}, .formula = [](const Formulas& x) {
                        return spread(x[0]->algebra->log_two_pi(), 1, x[0]->extent.width);
                      }};
  const auto value = like.filled(std::log(2 * std::numbers::pi));
  return value.shown_as(like.with(opaque(*like.program, symbol, {value}, like.expr.width)));
}

FamilyForms binomial_forms(double n, const Naturals& given) {
  const auto& eta = given.eta[0];
  const auto mean = given.name(n * eta.call("sigmoid"));
  // 1 − p would round to zero where p is near 1.
  return FamilyForms::of_mean(n * eta.softplus(), mean,
                              mean * (-eta).call("sigmoid").shown_as(1 - 1 / n * mean));
}

}  // namespace harmonium::detail

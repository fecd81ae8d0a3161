// Equal energies must cost about the same, by the program's own count of work.
#include <random>

#include "derive/derivation.hpp"
#include "support/models.hpp"
#include "support/operations.hpp"

namespace harmonium::test {
namespace {

using Map = std::function<Tensor(const Tensor& x, Improvised& p)>;

// `n` is the width of `x`.
#define SPELLING(...)                                       \
  Map([](const Tensor& x, [[maybe_unused]] Improvised& p) { \
    [[maybe_unused]] const auto n = x.size(1);              \
    return Tensor(__VA_ARGS__);                             \
  })

Tensor expanded_distances(const Tensor& x, const Tensor& z) {
  return x.square().sum(1, true) - 2 * x.mm(z.t()) + z.square().sum(1);
}

Tensor neighbours_by_convolution(const Tensor& x, Improvised& p) {
  const auto kernel = p.fixed(torch::tensor({1.0, 0.0, 1.0}, torch::kDouble).view({1, 1, 3}));
  return torch::conv1d(torch::pad(x.unsqueeze(1), {1, 1}, "circular"), kernel).squeeze(1);
}

const std::map<std::string, std::vector<Map>>& equal_spellings() {
  static const std::map<std::string, std::vector<Map>> all{
      {"distances",
       {SPELLING(torch::cdist(x, p({n, n})).square() / n),
        SPELLING((x.unsqueeze(1) - p({n, n})).square().sum(2) / n),
        SPELLING((x.unsqueeze(1) - p({n, n})).norm(2, 2).pow(2) / n),
        SPELLING(expanded_distances(x, p({n, n})) / n)}},
      {"product",
       {SPELLING(x.matmul(p({n, n}))), SPELLING(torch::einsum("bi,ik->bk", {x, p({n, n})})),
        SPELLING((x.unsqueeze(2) * p({n, n})).sum(1)), SPELLING(p({n, n}).t().mm(x.t()).t()),
        SPELLING(x.unsqueeze(1).bmm(p({n, n}).expand({x.size(0), n, n})).squeeze(1))}},
      {"quadratic form",
       {SPELLING((x.mm(p({n, n})) * x).sum(1, true) / n),
        SPELLING(torch::einsum("bi,ik,bk->b", {x, p({n, n}), x}).unsqueeze(1) / n),
        SPELLING((x.unsqueeze(2) * p({n, n}) * x.unsqueeze(1)).sum({1, 2}).unsqueeze(1) / n)}},
      {"neighbours",
       {SPELLING(x.roll(1, 1) + x.roll(-1, 1)), SPELLING(neighbours_by_convolution(x, p)),
        SPELLING(x.index_select(1, (torch::arange(n) + 1) % n) +
                 x.index_select(1, (torch::arange(n) + n - 1) % n))}},
      {"running sum",
       {SPELLING(x.cumsum(1) / n), SPELLING(x.mm(torch::ones({n, n}, x.options()).triu()) / n)}},
      {"differences", {SPELLING(x.diff(1, 1)), SPELLING(x.slice(1, 1) - x.slice(1, 0, -1))}},
      {"pools",
       {SPELLING(x.square().view({-1, n / 4, 4}).mean(2)),
        SPELLING(torch::avg_pool1d(x.square().unsqueeze(1), 4).squeeze(1))}},
      {"softplus",
       {SPELLING(torch::softplus(x)), SPELLING(x.exp().log1p()),
        SPELLING(torch::logaddexp(x, torch::zeros_like(x)))}}};
  return all;
}

/// What a random energy may have before and after the part that is spelled in several ways.
const std::vector<Map>& surroundings() {
  static const std::vector all{SPELLING(x),
                               SPELLING(x.tanh()),
                               SPELLING(x * p({n})),
                               SPELLING(x.square().log1p()),
                               SPELLING(torch::linear(x, p({n, n}) / n, p({n}))),
                               SPELLING((-x.square()).exp() * p({n}))};
  return all;
}

}  // namespace

TEST_CASE("equal energies cost within a factor of 2 of each other") {
  std::mt19937_64 engine(0);
  for (const auto& [name, spellings] : equal_spellings()) {
    for (int draw = 0; draw < 8; ++draw) {
      const auto before = engine() % surroundings().size(), after = engine() % surroundings().size();
      const auto columns = static_cast<int64_t>(32 + 16 * (engine() % 5));
      const bool bits = draw % 2 == 0;
      const auto quantity = bits ? detail::Quantity::flip_differences : detail::Quantity::score_terms;
      std::vector<double> works;
      Tensor first;
      for (const auto& spelling : spellings) {
        Improvised model(bits ? binary(columns) : real(columns), {},
                         [&](Improvised& p, const Tensor& v, const Hidden&) {
                           return surroundings()[after](spelling(surroundings()[before](v, p), p), p).sum(1) +
                                  0.5 * v.square().sum(1);
                         });
        const auto values = free_energy(model, random_visible(model, 2));
        if (!first.defined()) first = values;
        CHECK(absolute_error(values, first) < 1e-7);
        detail::Derivation derivation(model);
        const auto& costs = derivation.analysis().costs(quantity);
        const auto& taken =
            derivation.obstacle(quantity, detail::typical_rows).empty() ? costs.fast.value() : costs.general;
        works.push_back(detail::work_around_terms + taken.microseconds);
      }
      CAPTURE(name, before, after, columns, bits, works);
      CHECK(std::ranges::max(works) <= 2 * std::ranges::min(works));
    }
  }
}

}  // namespace harmonium::test

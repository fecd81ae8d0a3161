#include "harmonium/mixture_form.hpp"

#include <harmonium/conditioning.hpp>

#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// A number, a category of three states, and another number.
std::shared_ptr<Model> small_table() {
  return small_model(
      "table", {{"columns", 3}, {"kinds", "rcr"}, {"states", "1,3,1"}, {"members", 2}, {"hidden", 3}}, 0.3);
}

/// Rows on a grid with a spacing of 0.1, and log Σₕ exp(−E) at each, from the joint energy alone.
std::pair<Tensor, Tensor> table_on_grid(Model& model) {
  const torch::NoGradGuard no_gradients;
  const auto axis = torch::linspace(-12, 12, 241, torch::kDouble);
  const auto places = torch::cartesian_prod({axis, torch::arange(3, torch::kDouble), axis});
  const auto v =
      torch::cat({places.slice(1, 0, 1), places.slice(1, 1, 2) == torch::arange(3), places.slice(1, 2)}, 1);
  std::vector<Tensor> each;
  for (const auto& h : torch::eye(6, torch::kDouble).unbind())
    each.push_back(-model.energy(v, Hidden(model.hidden_layer(), h.expand({v.size(0), -1}))));
  return {v, torch::stack(each).logsumexp(0)};
}

}  // namespace

TEST_CASE("a mixture's form gives the mass, the means and the draws of quadrature") {
  const auto model = small_table();
  model->force_general_path(GENERATE(false, true));
  const auto [grid, log_p] = table_on_grid(*model);
  const double hole = NAN;
  const auto cells = torch::tensor(
      {{hole, hole, hole}, {0.5, hole, hole}, {hole, 2.0, -1.0}, {0.5, hole, 1.5}, {-2.0, 1.0, 0.5}},
      torch::kDouble);
  const auto category = cells.slice(1, 1, 2);
  const auto v =
      torch::cat({cells.slice(1, 0, 1),
                  torch::where(category.isnan(), category, category == torch::arange(3)), cells.slice(1, 2)},
                 1);
  auto generator = make_generator(0);
  const auto answer = condition_on(*model, v, generator, {.draws = 4000});
  const auto energies = novelty_scores(*model, cells);
  CHECK(answer.exact.all().item<bool>());
  CHECK(std::abs(energies[0].item<double>()) < 1e-9);
  for (int64_t row = 0; row < v.size(0); ++row) {
    CAPTURE(row);
    const auto agrees = (v[row].isnan() | ((grid - v[row]).abs() < 1e-9)).all(1);
    const auto free_numbers =
        (cells[row][0].isnan().to(torch::kDouble) + cells[row][2].isnan()).item<double>();
    const auto own = log_p.masked_select(agrees), p = own.softmax(0);
    CHECK(std::abs(energies[row].item<double>() + own.logsumexp(0).item<double>() +
                   free_numbers * std::log(0.1)) < 1e-6);
    const auto states = grid.index({agrees});
    CHECK(absolute_error(answer.mean[row], p.matmul(states)) < 1e-5);
    const auto free = v[row].isnan().nonzero().flatten();
    const auto moments = [&](const Tensor& x) {
      const auto own_units = x.index_select(1, free);
      return torch::cat({own_units, own_units * own_units.slice(1, 0, 1).add(1)}, 1);
    };
    if (free.numel() > 0)
      CHECK(z_score(moments(answer.draws.select(1, row)), p.matmul(moments(states))) < 4.5);
  }
}

TEST_CASE(
    "an energy has a mixture form only if its structure makes each component a Gaussian times categories") {
  using Term = Tensor (*)(const Tensor& x, const Tensor& c);
  const auto [term, expected] = GENERATE(table<Term, bool>(
      {{[](const Tensor& x, const Tensor& c) {
          return 0.3 * x.select(1, 0) * x.select(1, 1) + c.select(1, 0);
        },
        true},
       {[](const Tensor& x, const Tensor& c) { return x.select(1, 0) * c.select(1, 0); }, false},
       {[](const Tensor& /*x*/, const Tensor& c) { return c.select(1, 0) * c.select(1, 2); }, false},
       {[](const Tensor& x, const Tensor& /*c*/) { return x.select(1, 0).pow(4); }, false},
       {[](const Tensor& x, const Tensor& /*c*/) { return x.select(1, 0).abs(); }, false}}));
  Custom model({real(2), one_hot(2, 2)}, {one_hot(1, 3)}, {{"W", {6, 3}}},
               [added = term](Custom& m, const Tensor& v, const Hidden& h) {
                 const auto x = v.slice(1, 0, 2);
                 return x.square().sum(1) + added(x, v.slice(1, 2)) +
                        (v.mm(m["W"]) * h["h"].flatten(1)).sum(1);
               });
  CHECK(mixture_form(model).has_value() == expected);
}

TEST_CASE("the likelihood of rows with holes is that of the cells which are there") {
  // The holes of six columns are enumerated, and those of sixty are annealed.
  const int64_t columns = GENERATE(6, 60);
  const auto model = small_model("rbm", {{"columns", columns}, {"hidden", 3}});
  const torch::NoGradGuard no_gradients;
  auto generator = make_generator(0);
  const auto holes = torch::rand({60, columns}, generator) < 0.5,
             rows = random_visible(*model, 60).masked_fill(holes, NAN);
  const auto h = all_states(model->hidden_layer());
  const auto fields = parameter(*model, "visible_bias") + h.mm(parameter(*model, "W").t()),
             own = h.mv(parameter(*model, "hidden_bias"));
  const auto summed = torch::softplus(fields);
  const auto expected =
      (own + rows.nan_to_num(0).mm(fields.t()) + holes.to(torch::kDouble).mm(summed.t())).logsumexp(1) -
      (own + summed.sum(1)).logsumexp(0);
  const auto result = log_likelihood(*model, rows);
  const auto misses = -novelty_scores(*model, rows) - result.log_z.value - expected;
  CHECK(result.bound);
  CHECK(misses.std().item<double>() < (columns == 6 ? 1e-9 : 1 / std::sqrt(16)));
  CHECK(std::abs(result.log_likelihood.value - expected.mean().item<double>()) <
        1e-9 + 4.5 * misses.std().item<double>() / std::sqrt(60));
}

}  // namespace harmonium::test

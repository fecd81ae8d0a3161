#include "samplers/exact_conditioning.hpp"

#include "derive/enumerate.hpp"
#include "model/layer.hpp"
#include "structure/trace.hpp"
#include "util/fail.hpp"
#include "util/thresholds.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

/// That a row may take, and that a chunk of rows may.
constexpr double numbers_for_a_row = 1 << 20;
constexpr int64_t numbers_for_a_chunk = 1 << 22;

}  // namespace

ExactConditioning::ExactConditioning(Model& model, int64_t draws, Generator& generator)
    : model_(model), derivation_(model), draws_(draws), generator_(generator) {}

Tensor ExactConditioning::choices(const Tensor& probabilities) {
  if (draws_ == 0) return probabilities.new_empty({0, probabilities.size(0)}, torch::kLong);
  return torch::multinomial(probabilities, draws_, /*replacement=*/true, generator_).t();
}

Tensor ExactConditioning::through_hidden_states(const Tensor& v) {
  const auto& [visible, hidden] = std::tie(model_.visible_layer(), model_.hidden_layer());
  const auto& fits = derivation_.analysis().visible;
  if (fits.empty() || std::exp2(state_bits(hidden)) * static_cast<double>(v.size(1)) > numbers_for_a_row)
    return {};
  const auto h = enumerate_states(hidden, 0, state_count(hidden), v.options());
  const auto natural = derivation_.visible_natural(h);
  const auto conditionals = make_conditionals(visible, fits, natural);
  const auto prior = -derivation_.hidden_free_energy(h), means = Conditionals(visible, conditionals).mean();
  std::vector<Tensor> results;
  for (const auto& rows : v.split(chunk_size(v.size(0), numbers_for_a_chunk / h.size(0)))) {
    // log p(h) + Σ log p(unit | h) over the units that are held.
    auto log_weights = prior.repeat({rows.size(0), 1});
    for (size_t i = 0; const auto& x : split_blocks(visible, rows)) {
      const auto held = ~x.isnan();
      for (size_t s = 0; const auto& statistic : fits[i].family->statistics(x))
        log_weights += torch::where(held, statistic, 0).mm(natural[i][s++].t());
      log_weights -= held.slice(1, 0, {}, visible[i].units.states)
                         .to(v.dtype())
                         .mm(conditionals[i]->log_normaliser().t());
      ++i;
    }
    const auto p = log_weights.softmax(1);
    std::vector parts{p.mm(means)};
    for (const auto& chosen : choices(p).unbind())
      parts.push_back(derivation_.visible_given(h.index_select(0, chosen)).sample(generator_));
    results.push_back(torch::where(rows.isnan(), torch::stack(parts), rows));
  }
  return torch::cat(results, 1);
}

Tensor ExactConditioning::of_one_pattern(const Tensor& v) {
  if (derivation_.analysis().layers) return {};
  const auto is_free = v[0].isnan().cpu();
  Layer free;
  for (const auto& [name, units, offset] : model_.visible_layer()) {
    const auto count = is_free.narrow(0, offset, units.width()).sum().item<int64_t>() / units.states;
    if (count > 0) free.push_back({name, {units.support, {count}, units.states}, width(free)});
  }
  const auto columns = uploaded(is_free.nonzero().squeeze(1), v.options().dtype(torch::kLong));
  if (std::exp2(state_bits(free)) * static_cast<double>(derivation_.analysis().numbers_per_row) <=
      numbers_for_a_row)
    return by_enumeration(v, free, columns);
  const bool real =
      std::ranges::all_of(free, [](const Block& block) { return block.units.support == "real"; });
  return real && is_gaussian() ? as_gaussian(v, columns) : Tensor();
}

Tensor ExactConditioning::by_enumeration(const Tensor& v, const Layer& free, const Tensor& columns) {
  const auto states = enumerate_states(free, 0, state_count(free), v.options());
  const auto count = states.size(0);
  std::vector<Tensor> results;
  for (const auto& rows : v.split(
           chunk_size(v.size(0), numbers_for_a_chunk / (count * derivation_.analysis().numbers_per_row)))) {
    const auto all =
        rows.repeat_interleave(count, 0).index_copy_(1, columns, states.repeat({rows.size(0), 1}));
    const auto p = (-derivation_.free_energy(all)).view({-1, count}).softmax(1);
    const auto values = torch::cat({p.mm(states).unsqueeze(0), states.index({choices(p)})});
    results.push_back(rows.repeat({1 + draws_, 1, 1}).index_copy_(2, columns, values));
  }
  return torch::cat(results, 1);
}

/// Whether the energy is one quadratic in v and real hidden units, which leaves F quadratic.
bool ExactConditioning::is_gaussian() {
  if (precision_) return precision_->defined();
  precision_.emplace();
  const auto& analysis = derivation_.analysis();
  const auto& hidden = model_.hidden_layer();
  const auto columns = width(model_.visible_layer());
  constexpr int64_t most_columns = 4096;
  if (columns > most_columns || analysis.reading.unsettled || !analysis.reading.visible.quadratic ||
      !derivation_.score_fault().empty() ||
      !std::ranges::all_of(hidden, [](const Block& block) { return block.units.support == "real"; }))
    return false;
  if (!hidden.empty()) {
    const auto record = tracked_record(derivation_.energy(), analysis.distinct_rows);
    const auto degrees = trace_hidden(Provenance(record, record), Provenance::fixed, hidden,
                                      Index(width(hidden), width(hidden)), true)
                             .degrees;
    if (std::ranges::min(degrees) < 0 || std::ranges::max(degrees) > 2) return false;
  }
  const auto forces =
      derivation_.force(torch::eye(columns + 1, columns, model_.tensor_options())).to(torch::kDouble);
  precision_ = forces[columns] - forces.slice(0, 0, columns);
  return true;
}

Tensor ExactConditioning::as_gaussian(const Tensor& v, const Tensor& columns) {
  const auto [factor, fault] =
      torch::linalg_cholesky_ex(precision_.value().index_select(0, columns).index_select(1, columns));
  if (fault.item<int>() != 0)
    fail("the free units have no distribution, since the model's precision in them is not positive definite");
  const auto field = derivation_.force(v.nan_to_num(0)).index_select(1, columns).to(torch::kDouble);
  const auto noise = torch::randn({1 + draws_, v.size(0), columns.size(0)}, generator_, field.options());
  noise[0].zero_();
  // With the precision LL′, the row (field·L′⁻¹ + noise)·L⁻¹ has the right mean and covariance.
  const auto whitened =
      torch::linalg_solve_triangular(factor.t(), field, /*upper=*/true, /*left=*/false) + noise;
  const auto values = torch::linalg_solve_triangular(factor, whitened, /*upper=*/false, /*left=*/false);
  return v.repeat({1 + draws_, 1, 1}).index_copy_(2, columns, values.to(v.dtype()));
}

}  // namespace harmonium::detail

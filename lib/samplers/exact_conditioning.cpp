#include "samplers/exact_conditioning.hpp"

#include "analysis/trace.hpp"
#include "derive/enumerate.hpp"
#include "model/layer.hpp"
#include "samplers/mixture_form.hpp"
#include "util/device.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"
#include "util/thresholds.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

/// That a row may take, and that a chunk of rows may.
constexpr double numbers_for_a_row = 1 << 20;
constexpr int64_t numbers_for_a_chunk = 1 << 22;

}  // namespace

std::vector<Index> rows_by_pattern(const Tensor& v) {
  const auto free = v.isnan().cpu().contiguous();
  const auto columns = static_cast<size_t>(free.size(1));
  std::map<std::string_view, Index> groups;
  for (int64_t row = 0; row < free.size(0); ++row) {
    const std::string_view pattern(static_cast<const char*>(free.const_data_ptr()) + row * columns, columns);
    if (pattern.find('\1') != std::string_view::npos) groups[pattern].push_back(row);
  }
  std::vector<Index> all;
  for (auto& [pattern, rows] : groups) all.push_back(std::move(rows));
  return all;
}

ExactConditioning::ExactConditioning(Model& model, int64_t draws, Generator& generator)
    : model_(model), derivation_(model), draws_(draws), generator_(generator) {}

Tensor ExactConditioning::choices(const Tensor& probabilities) {
  if (draws_ == 0) return probabilities.new_empty({0, probabilities.size(0)}, torch::kLong);
  return torch::multinomial(probabilities, draws_, /*replacement=*/true, generator_).t();
}

Tensor ExactConditioning::as_mixture(const Tensor& v, std::optional<uint64_t> first_member) {
  // The form works on the CPU, so a device keeps the rows that it can answer itself.
  const auto form =
      is_host(v.device()) || derivation_.analysis().visible.empty() ? mixture_form(model_) : std::nullopt;
  if (!form) return {};
  auto generator = is_host(v.device()) ? generator_ : make_generator(generator_.current_seed());
  const auto* ensemble = first_member ? dynamic_cast<const MixtureEnsemble*>(&model_) : nullptr;
  const auto& visible = model_.visible_layer();
  std::vector parts{conditioned(*form, visible, v, ensemble != nullptr ? 0 : draws_, generator)};
  for (int64_t draw = 0; ensemble != nullptr && draw < draws_; ++draw) {
    const auto components = torch::arange(form->log_weights.size(0)).view({ensemble->members(), -1});
    const auto member = static_cast<int64_t>((first_member.value_or(0) + draw) % ensemble->members());
    parts.push_back(conditioned(form->select(components[member]), visible, v, 1, generator).slice(0, 1));
  }
  return torch::cat(parts);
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

ExactConditioning::FreeUnits ExactConditioning::free_units(const Tensor& v) const {
  const auto is_free = v[0].isnan().cpu();
  Layer free;
  for (const auto& [name, units, offset] : model_.visible_layer()) {
    const auto count = is_free.narrow(0, offset, units.width()).sum().item<int64_t>() / units.states;
    if (count > 0) free.push_back({name, {units.support, {count}, units.states}, width(free)});
  }
  const auto& analysis = derivation_.analysis();
  const bool few =
      !analysis.layers &&
      std::exp2(state_bits(free)) * static_cast<double>(analysis.numbers_per_row) <= numbers_for_a_row;
  return {free, uploaded(is_free.nonzero().squeeze(1), v.options().dtype(torch::kLong)),
          few ? enumerate_states(free, 0, state_count(free), v.options()) : Tensor()};
}

Tensor ExactConditioning::of_one_pattern(const Tensor& v) {
  if (derivation_.analysis().layers) return {};
  const auto free = free_units(v);
  if (free.states.defined()) {
    return by_enumeration(v, free, [&](const Tensor& rows, const Tensor& log_weights) {
      const auto p = log_weights.softmax(1);
      const auto values = torch::cat({p.mm(free.states).unsqueeze(0), free.states.index({choices(p)})});
      return rows.repeat({1 + draws_, 1, 1}).index_copy_(2, free.columns, values);
    });
  }
  const bool real = all_units(free.layer, is_real);
  return real && is_gaussian() ? as_gaussian(v, free.columns) : Tensor();
}

Tensor ExactConditioning::log_masses(const Tensor& v) {
  const auto free = free_units(v);
  const auto sum = [](const Tensor& /*rows*/, const Tensor& log_weights) {
    return log_weights.logsumexp(1).unsqueeze(0);
  };
  return free.states.defined() ? by_enumeration(v, free, sum)[0] : Tensor();
}

Tensor ExactConditioning::by_enumeration(const Tensor& v, const FreeUnits& free,
                                         const std::function<Tensor(const Tensor&, const Tensor&)>& use) {
  const auto count = free.states.size(0);
  std::vector<Tensor> results;
  for (const auto& rows : v.split(
           chunk_size(v.size(0), numbers_for_a_chunk / (count * derivation_.analysis().numbers_per_row)))) {
    const auto all =
        rows.repeat_interleave(count, 0).index_copy_(1, free.columns, free.states.repeat({rows.size(0), 1}));
    results.push_back(use(rows, -derivation_.free_energy(all).view({-1, count})));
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
  if (columns > most_columns || analysis.structure.unsettled || !analysis.structure.visible.quadratic ||
      !derivation_.score_fault().empty() || !all_units(hidden, is_real))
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

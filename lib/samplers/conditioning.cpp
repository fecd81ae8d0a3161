#include "harmonium/conditioning.hpp"

#include <torch/utils.h>

#include "model/layer.hpp"
#include "model/modes.hpp"
#include "samplers/drawing.hpp"
#include "samplers/exact_conditioning.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/random.hpp"
#include "util/upload.hpp"

namespace harmonium {

Conditioned condition_on(Model& model, const Tensor& v, Generator& generator,
                         const ConditioningOptions& options) {
  using namespace detail;
  const torch::NoGradGuard no_gradients;
  const Evaluating evaluating(model);
  require_layer(model, model.visible_layer(), v, "v");
  if (options.draws < 0 || options.chains < 0 || options.steps < 0)
    fail("the numbers of draws, chains and steps must not be negative");
  require_memory(16 * static_cast<double>(1 + options.draws) * static_cast<double>(v.numel()),
                 fmt::format("{} draws of each row", options.draws), "ask for fewer, or give fewer rows");
  auto rows = v.clone();
  for (const auto& [name, units, offset] : model.visible_layer()) {
    const auto columns = rows.narrow(1, offset, units.width()).unflatten(1, {-1, units.states});
    columns.masked_fill_(columns.isnan().any(2, true), NAN);
    if (offset >= width(model.modelled_layer()) && columns.isnan().any().item<bool>())
      fail("block '{}' is context, which the model cannot fill in; give all of it", name);
  }

  auto local = generator_on(v.device(), generator);
  auto all = rows.repeat({1 + options.draws, 1, 1});
  const auto on_device = [&](const Index& index) {
    return uploaded(torch::tensor(index, torch::kLong), v.options().dtype(torch::kLong));
  };
  ExactConditioning exact(model, options.draws, local);
  const bool by_sampler = options.sampler.method != "auto" || options.sampler.temperatures > 1;
  auto whole = by_sampler ? Tensor() : exact.as_mixture(rows, options.first_member);
  if (!by_sampler && !whole.defined()) whole = exact.through_hidden_states(rows);
  Index open;
  for (const auto& group : whole.defined() ? std::vector<Index>() : rows_by_pattern(rows)) {
    const auto index = on_device(group);
    const auto answer = by_sampler ? Tensor() : exact.of_one_pattern(rows.index_select(0, index));
    if (answer.defined()) all.index_copy_(1, index, answer);
    if (!answer.defined()) open.insert(open.end(), group.begin(), group.end());
  }
  if (whole.defined()) all = whole;

  const auto index = torch::tensor(open, torch::kLong);
  const auto exact_rows = torch::ones({v.size(0)}, torch::kBool).index_fill_(0, index, false);
  Conditioned result{all[0],
                     all.slice(0, 1),
                     exact_rows,
                     exact_rows.clone(),
                     torch::ones({v.size(0)}, torch::kDouble),
                     torch::full({v.size(0)}, INFINITY, torch::kDouble)};
  if (open.empty()) return result;
  constexpr int64_t chains_in_all = 1 << 15;
  const auto chains =
      options.chains > 0 ? options.chains : std::clamp<int64_t>(chains_in_all / std::ssize(open), 1, 32);
  const auto drawn = draw(model, rows.index_select(0, on_device(open)),
                          {.draws = options.draws,
                           .chains = options.temper ? std::max<int64_t>(2, chains) : chains,
                           .steps = options.steps,
                           .sampler = options.sampler,
                           .temper = options.temper,
                           .on_progress = options.on_progress},
                          generator);
  all.index_copy_(1, on_device(open), torch::cat({drawn.mean.unsqueeze(0), drawn.draws}));
  result.mixed.index_copy_(0, index, drawn.mixed);
  result.r_hat.index_copy_(0, index, drawn.mixing.r_hat);
  result.effective_sample_size.index_copy_(0, index, drawn.mixing.effective_size);
  if (const auto slow = (~result.mixed).nonzero();
      slow.numel() > 0 && options.temper && !options.keep_unmixed) {
    const auto row = slow[0].item<int64_t>();
    fail(
        "the chains of {} of {} rows have not mixed within the budget; the first is row {}, with an R-hat of "
        "{:.2f}. {}",
        slow.numel(), v.size(0), row, result.r_hat[row].item<double>(), remedies_for_mixing);
  }
  return result;
}

Tensor log_conditional(Model& model, const Tensor& v, int64_t column) {
  for (auto rest = column; const auto& [name, units, offset] : model.modelled_layer()) {
    if (rest < 0 || rest >= units.count()) {
      rest -= units.count();
      continue;
    }
    if (!units.discrete())
      detail::fail(
          "column {} is {}, and only a discrete unit has a conditional in closed form; choose another, or "
          "the model 'table'",
          column, units.support);
    const Block unit{name, detail::single(units), offset + rest * units.states};
    const auto differences = detail::Derivation(model).block_differences(v, {unit}).front();
    return units.states == 1 ? torch::log_sigmoid(differences).squeeze(1) : -(-differences).logsumexp(1);
  }
  detail::fail("the model has no column {} that it models", column);
}

}  // namespace harmonium

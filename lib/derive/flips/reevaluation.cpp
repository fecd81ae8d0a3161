#include "derive/flips/reevaluation.hpp"

#include "util/upload.hpp"

#include "derive/flips/subprogram.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/device.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// [rows, colours, states, width]: the units that `masks` marks for each colour, flipped or put in each
/// state.
Tensor moved_rows(const Tensor& v, const Units& units, const Tensor& masks) {
  const auto targets = units.states == 1 ? (1 + low_state(units) - v).view({v.size(0), 1, 1, -1})
                                         : torch::eye(units.states, v.options()).repeat({1, units.count()});
  return torch::where(masks.repeat_interleave(units.states, 1).unsqueeze(1), targets,
                      v.view({v.size(0), 1, 1, -1}));
}

std::vector<Tensor> with_shared_rows(std::vector<Tensor> values) {
  for (size_t s = 1; s < values.size(); ++s) {
    if (values[s].stride(0) == 0) values[s] = values[s].narrow(0, 0, 1);
  }
  return values;
}

}  // namespace

Tensor FlipsByReevaluation::changes(const MovedPart& part, const Measure& measure) const {
  const Subprogram run(evaluate.program(), part.values,
                       [](const Node* node) { return node->inputs != 0 && !node->is_input(); });
  std::vector<Tensor> inputs, present;
  for (const auto* node : run.given()) inputs.push_back(evaluate.value(node));
  for (const auto& value : part.values) present.push_back(evaluate.rows(value));
  inputs.push_back(measure(with_shared_rows(present)));

  const auto position = std::ranges::find(run.given(), v.node) - run.given().begin();
  const auto rows = inputs[position] = inputs[position].detach().contiguous();
  const auto colour_of = table_on(part.colouring.colour_of, rows.device());
  const auto owners = part.owners.defined() ? table_on(part.owners, colour_of.options()) : Tensor();
  const auto wanted = columns.defined() && is_host(rows.device())
                          ? std::get<0>(at::_unique(colour_of.take(columns.div(units.states, "floor"))))
                          : torch::arange(part.colouring.count, colour_of.options());
  const int64_t numbers_per_chunk = numbers_in_a_chunk(rows.device());
  const auto chunk =
      chunk_size(wanted.size(0), numbers_per_chunk / (rows.size(0) * units.states * run.largest()));

  Tensor total;  // [rows, states, units + 1]
  for (const auto& colours : wanted.split(chunk)) {
    const auto change = [=, kind = units](std::vector<Tensor> in) {
      const auto moved = moved_rows(in[position], kind, colour_of == colours.unsqueeze(1));
      in[position] = moved.flatten(0, 2);
      const auto after = measure(with_shared_rows(run(in, in[position].size(0))));
      const auto changes =
          after.unflatten(0, moved.sizes().slice(0, 3)) - in.back().unsqueeze(1).unsqueeze(1);
      const auto sums = changes.new_zeros({moved.size(0), kind.states, kind.count() + 1});
      if (!owners.defined()) return sums.index_add(2, colours, changes.sum(3).transpose(1, 2));
      return added_by_index(sums, 2, owners.index_select(0, colours).flatten(),
                            changes.transpose(1, 2).flatten(2));
    };
    total = total.defined() ? total + recomputed(change, inputs) : recomputed(change, inputs);
  }
  auto all = total.slice(2, 0, -1).transpose(1, 2).flatten(1);
  if (units.states > 1) all = all * (1 - rows);
  return columns.defined() ? all.index_select(1, columns) : all;
}

}  // namespace harmonium::detail

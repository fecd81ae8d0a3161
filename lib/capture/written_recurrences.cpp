// Recurrent layers as their equations. LibTorch's fused layers have no second derivative.
#include "capture/written_out.hpp"

namespace harmonium::detail {
namespace {

/// h, and for an LSTM c.
using State = std::vector<Tensor>;
/// The next state, from the affine maps of the input and of h.
using Cell = State (*)(const Tensor& of_input, const Tensor& of_state, const State& state);

State tanh_cell(const Tensor& x, const Tensor& h, const State& /*state*/) { return {(x + h).tanh()}; }
State relu_cell(const Tensor& x, const Tensor& h, const State& /*state*/) { return {(x + h).relu()}; }

State gru_cell(const Tensor& of_input, const Tensor& of_state, const State& state) {
  const auto x = of_input.chunk(3, 1), h = of_state.chunk(3, 1);
  const auto fresh = (x[2] + (x[0] + h[0]).sigmoid() * h[2]).tanh();
  return {fresh + (x[1] + h[1]).sigmoid() * (state[0] - fresh)};
}

State lstm_cell(const Tensor& x, const Tensor& h, const State& state) {
  const auto gates = (x + h).chunk(4, 1);
  const auto c = gates[1].sigmoid() * state[1] + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * c.tanh(), c};
}

/// The outputs at all times, and then each part of the final state. Each layer and direction has the weights
/// of the input and of the state, their biases if there are any, and perhaps a projection of h.
State unrolled(Cell cell, const Tensor& input, at::TensorList first, at::TensorList weights, bool biased,
               int64_t layers, double dropout, bool training, bool both_ways, bool batch_first) {
  const int64_t time = batch_first ? 1 : 0, directions = both_ways ? 2 : 1;
  const auto count = weights.size() / (layers * directions);
  std::vector<State> last(first.size());
  auto x = input;
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::vector<Tensor> outputs;
    for (int64_t k = layer * directions; k < (layer + 1) * directions; ++k) {
      const auto own = weights.slice(k * count, count);
      State state;
      for (const auto& part : first) state.push_back(part[k]);
      auto steps = x.unbind(time);
      for (size_t t = 0; t < steps.size(); ++t) {
        auto& step = steps[k % directions == 0 ? t : steps.size() - 1 - t];
        state = cell(at::linear(step, own[0], biased ? own[2] : Tensor()),
                     at::linear(state[0], own[1], biased ? own[3] : Tensor()), state);
        if (count % 2 == 1) state[0] = at::linear(state[0], own.back());
        step = state[0];
      }
      outputs.push_back(at::stack(steps, time));
      for (size_t part = 0; part < state.size(); ++part) last[part].push_back(state[part]);
    }
    x = both_ways ? at::cat(outputs, 2) : outputs.front();
    if (layer + 1 < layers && training && dropout > 0) x = at::dropout(x, dropout, true);
  }
  State results{x};
  for (const auto& part : last) results.push_back(at::stack(part));
  return results;
}

template <Cell cell>
std::tuple<Tensor, Tensor> written_layers(const Tensor& input, const Tensor& first, at::TensorList weights,
                                          bool biased, int64_t layers, double dropout, bool training,
                                          bool both_ways, bool batch_first) {
  const auto all =
      unrolled(cell, input, first, weights, biased, layers, dropout, training, both_ways, batch_first);
  return {all[0], all[1]};
}

std::tuple<Tensor, Tensor, Tensor> written_lstm(const Tensor& input, at::TensorList first,
                                                at::TensorList weights, bool biased, int64_t layers,
                                                double dropout, bool training, bool both_ways,
                                                bool batch_first) {
  const auto all =
      unrolled(lstm_cell, input, first, weights, biased, layers, dropout, training, both_ways, batch_first);
  return {all[0], all[1], all[2]};
}

TORCH_LIBRARY_IMPL(aten, DeferredInit, library) {
  decompose<written_layers<tanh_cell>>(library, "rnn_tanh", "input");
  decompose<written_layers<relu_cell>>(library, "rnn_relu", "input");
  decompose<written_layers<gru_cell>>(library, "gru", "input");
  decompose<written_lstm>(library, "lstm", "input");
}

}  // namespace
}  // namespace harmonium::detail

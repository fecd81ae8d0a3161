#include "training/centring.hpp"

#include <torch/utils.h>

#include "util/fail.hpp"

namespace harmonium::detail {

Centring::Centring(const NamedTensors& trainable, const std::vector<std::string>& names,
                   const Dataset& data) {
  if (names.empty()) return;
  if (names.size() != 3)
    fail("centring needs the names of the weights and of the two biases, and got {}", names.size());
  if (!std::ranges::all_of(names,
                           [&](const std::string& name) { return trainable.contains("model/" + name); }))
    return;
  const auto named = [&](size_t i) { return trainable.at("model/" + names[i]); };
  std::tie(weights_, visible_bias_, hidden_bias_) = std::tuple(named(0), named(1), named(2));
  if (weights_.sizes() != at::IntArrayRef{data.values.size(1), hidden_bias_.numel()} ||
      visible_bias_.numel() != weights_.size(0))
    fail("centring needs '{}' to be columns × hidden units, with a bias for each of those", names[0]);
  constexpr int64_t enough_rows = 5000;
  const auto rows = data.values.slice(0, 0, std::nullopt, 1 + data.rows() / enough_rows);
  mean_ = rows.to(weights_.options()).nanmean(0).nan_to_num(0.5);
}

void Centring::shift_biases(double sign) const {
  visible_bias_.add_(weights_.sum(1), sign / 2);
  hidden_bias_.addmv_(weights_.t(), mean_, 1, sign);
}

void Centring::around(const std::function<void()>& update) const {
  if (!mean_.defined() || !weights_.grad().defined() || !visible_bias_.grad().defined() ||
      !hidden_bias_.grad().defined())
    return update();
  const torch::NoGradGuard no_gradients;
  weights_.grad().sub_(visible_bias_.grad().unsqueeze(1), 0.5).addr_(mean_, hidden_bias_.grad(), 1, -1);
  shift_biases(1);
  update();
  shift_biases(-1);
}

}  // namespace harmonium::detail

#include "derive/tested_ground.hpp"

#include "model/layer.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

std::vector<Tensor> real_state(const Model& model) {
  std::vector<Tensor> all;
  for (const auto& [name, x] : named_state(model)) {
    if (x.layout() == torch::kStrided && x.numel() > 0 && (x.is_floating_point() || x.is_complex()))
      all.push_back(x.detach());
  }
  return all;
}

}  // namespace

bool TestedGround::covers(const Model& model, const Tensor& rows) {
  constexpr int64_t most_calls = 128;
  constexpr double margin = 0.25;
  const auto state = real_state(model);
  if (rows.size(0) > rows_ || ++calls_since_ >= most_calls || state.size() != state_.size()) return false;
  const auto slack = margin * (high_ - low_);
  auto inside = (rows.ge(low_ - slack) & rows.le(high_ + slack)).all();
  for (size_t i = 0; i < state.size(); ++i) {
    if (state[i].sizes() != state_[i].sizes() || state[i].device() != rows.device()) return false;
    inside = inside & (state[i] - state_[i]).abs().max().le(margin * state_[i].abs().max());
  }
  return inside.item<bool>();
}

void TestedGround::add(const Model& model, const Tensor& rows) {
  const Differentiating outside_inference;
  const auto [low, high] = rows.detach().aminmax(0);
  low_ = rows_ > 0 ? low_.minimum(low) : low;
  high_ = rows_ > 0 ? high_.maximum(high) : high;
  rows_ += rows.size(0);
  calls_since_ = 0;
  state_ = real_state(model);
  for (auto& x : state_) x = x.clone();
}

}  // namespace harmonium::detail

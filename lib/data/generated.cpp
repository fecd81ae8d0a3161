#include "data/generated.hpp"

#include <numbers>

namespace harmonium::detail {

constexpr int64_t picture_side = 8;

Dataset make_bars(int64_t rows, Generator& generator) {
  const auto across = torch::rand({rows, picture_side, 1}, generator) < 1.0 / picture_side;
  const auto down = torch::rand({rows, 1, picture_side}, generator) < 1.0 / picture_side;
  Dataset data((across | down) ^ (torch::rand({rows, picture_side, picture_side}, generator) < 0.01));
  data.labels = (across.sum({1, 2}) > down.sum({1, 2})).to(torch::kLong);
  return data;
}

Dataset make_ring(int64_t rows, Generator& generator) {
  const auto cluster = torch::randint(8, {rows}, generator, torch::kLong);
  const auto angle = cluster * (std::numbers::pi / 4);
  Dataset data(2 * torch::stack({angle.cos(), angle.sin()}, 1) + 0.25 * torch::randn({rows, 2}, generator));
  data.labels = cluster;
  return data;
}

Dataset make_edges(int64_t rows, Generator& generator) {
  const auto turn = torch::rand({rows, 1, 1}, generator);
  const auto angle = turn * std::numbers::pi;
  const auto position = torch::linspace(-1, 1, picture_side);
  const auto offset = 0.4 * torch::randn({rows, 1, 1}, generator);
  const auto contrast = torch::randn({rows, 1, 1}, generator);
  const auto distance = angle.cos() * position + angle.sin() * position.unsqueeze(1) - offset;
  Dataset data(contrast * (5 * distance).tanh() +
               0.2 * torch::randn({rows, picture_side, picture_side}, generator));
  data.labels = (4 * turn.flatten()).to(torch::kLong);
  return data;
}

}  // namespace harmonium::detail

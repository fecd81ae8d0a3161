#include "training/sandwich.hpp"

#include <torch/utils.h>

#include "derive/energy_structure.hpp"
#include "harmonium/sampled.hpp"
#include "rows/chunks.hpp"
#include "training/holes.hpp"
#include "training/measure.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// Equal rows as one, with the sum of their weights.
Dataset distinct_rows(const Dataset& data) {
  const auto [values, place, counts] = torch::unique_dim(data.values, 0, true, true, true);
  Dataset distinct(values);
  distinct.weights = data.weights.defined() ? torch::zeros({values.size(0)}, torch::kDouble)
                                                  .index_add_(0, place, data.weights.to(torch::kDouble))
                                            : counts.to(torch::kDouble);
  return distinct;
}

[[noreturn]] void refuse_saddle() {
  fail("the loss curves downwards here, so this is no minimum; train on with --epochs 0 --lbfgs 200");
}

}  // namespace

Sandwich::Sandwich(Model& model, Objective& objective, const Dataset& data, uint64_t seed)
    : model_(model),
      objective_(objective),
      seed_(seed),
      evaluating_(model),
      precise_(model, torch::kDouble, /*keep_gradients=*/true),
      entries_(model, /*zeros_are_fixed=*/true) {
  if (!objective.traits().sum_over_rows || !is_exact(model))
    fail("standard errors need a loss that is a sum over rows; choose an objective such as pl, sm or ml");
  // Its messages name rows as they stand in the file.
  const VisibleData checked(model, data, HoleChains::suit(model, objective, data));
  auto generator = make_generator(seed);
  objective.start(model, starting_sample(checked, seed));
  // An objective with noise must draw it anew for each copy of a row.
  const bool may_merge = !has_holes(data) && objective.draw(model, checked.batch(0, 1), generator).empty();
  const auto rows = may_merge ? distinct_rows(data) : data;
  weights_ =
      rows.weights.defined() ? rows.weights.to(torch::kDouble) : torch::ones({rows.rows()}, torch::kDouble);
  weights_ = weights_ / weights_.sum();
  constexpr int64_t draws_for_holes = 20, steps = 50;
  draws_ = copies_of_rows(rows, draws_for_holes);
  owners_ = torch::repeat_interleave(draws_);
  rows_ = std::make_unique<VisibleData>(model, repeated_rows(rows, draws_), /*allow_holes=*/true);
  HoleChains().advance_all(model, *rows_, steps, generator);
}

void Sandwich::for_chunks(const std::function<void(int64_t first, const Batch&)>& function) const {
  const auto chunk = affordable_batch(model_, 2000);
  for (int64_t first = 0; first < rows_->rows(); first += chunk)
    function(first, rows_->batch(first, std::min(chunk, rows_->rows() - first)));
}

/// These rows' part of the mean loss.
Tensor Sandwich::loss_of(int64_t first, const Batch& batch) const {
  auto generator = generator_for(seed_, Stream::measuring, first);
  return objective_(model_, batch, generator).value *
         (static_cast<double>(batch.values.size(0)) / static_cast<double>(rows_->rows()));
}

Tensor Sandwich::mean_gradient() const {
  auto total = torch::zeros({entries_.count()}, torch::kDouble);
  for_chunks(
      [&](int64_t first, const Batch& batch) { total += entries_.gradient_of(loss_of(first, batch)); });
  return total;
}

Tensor Sandwich::spread() const {
  auto B = torch::zeros({entries_.count(), entries_.count()}, torch::kDouble);
  const auto* count = draws_.const_data_ptr<int64_t>();
  for (int64_t first = 0; const auto& part : weights_.split(256)) {
    std::vector<Tensor> gradients;
    for (int64_t i = 0; i < part.size(0); ++i, first += *count++)
      gradients.push_back(
          entries_.gradient_of(loss_of(first, {rows_->batch(first, *count).values}) / *count));
    const auto scaled = torch::stack(gradients) * (rows_->rows() * part.sqrt()).unsqueeze(1);
    B.addmm_(scaled.t(), scaled);
  }
  return B;
}

Tensor Sandwich::slope_along(const Tensor& x, const std::function<Tensor()>& function) const {
  const double step = 1e-5 / std::max(1e-300, x.norm().item<double>());
  const auto at = [&](double length) {
    entries_.move_by(length * x);
    return function();
  };
  const auto ahead = at(step), behind = at(-step);
  entries_.move_by(0 * x);
  return (ahead - behind) / (2 * step);
}

Tensor Sandwich::row_slopes(const Tensor& x) const {
  return slope_along(x, [&] { return row_losses(model_, objective_, *rows_, seed_); });
}

Tensor Sandwich::over_draws(const Tensor& values) const {
  return torch::zeros_like(weights_).index_add_(0, owners_, values) / draws_;
}

Tensor Sandwich::transposed_times(const Tensor& x) const {
  auto product = slope_along(x, [&] { return mean_gradient(); });
  if (owners_.size(0) == weights_.size(0)) return product;
  const auto slopes = row_slopes(x);
  const auto factors =
      (slopes - over_draws(slopes).take(owners_)) * (weights_ / (draws_ - 1).clamp_min(1)).take(owners_);
  for_chunks([&](int64_t first, const Batch& batch) {
    const auto energies = free_energy(model_, batch.values).cpu();
    product -= entries_.gradient_of(energies.dot(factors.narrow(0, first, energies.size(0))));
  });
  return product;
}

Sandwich::Solution Sandwich::solve_all(double most_directions) const {
  const auto [all_spreads, all_axes] = torch::linalg_eigh(spread());
  const auto seen = (all_spreads > 1e-12 * all_spreads.max()).nonzero().flatten();
  const auto spreads = all_spreads.take(seen), axes = all_axes.index_select(1, seen);
  if (seen.numel() == 0 || static_cast<double>(seen.numel()) > most_directions)
    fail(
        "the rows are too few for the standard errors of all {} parameters; use more rows or a smaller "
        "model, or ask for some, as --entries and hm.estimate do",
        entries_.count());
  std::vector<Tensor> products;
  for (const auto& axis : axes.unbind(1)) products.push_back(transposed_times(axis));
  const auto A = torch::stack(products).mm(axes);
  if (std::get<1>(torch::linalg_cholesky_ex(A + A.t())).item<int64_t>() != 0) refuse_saddle();
  const auto inverse = torch::linalg_solve(A, axes, /*left=*/false);
  return {inverse * spreads.sqrt(), inverse.mv(mean_gradient().matmul(axes)), axes};
}

/// By generalised conjugate residuals. Where the loss cannot see some direction, they find a solution in the
/// least-squares sense, whose part in that direction changes no row's loss.
Sandwich::Solution Sandwich::solve_for(const Tensor& gradient) const {
  constexpr int most_steps = 1000;
  const auto memory = std::clamp<int64_t>(50'000'000 / entries_.count(), 2, 200);
  auto x = torch::zeros_like(gradient), residual = gradient.clone();
  auto moves = x.new_empty({0, x.size(0)}), images = moves;  // The images under Aᵀ are orthonormal.
  double first_size = 0;
  for (int step = 0;; ++step) {
    auto image = transposed_times(residual);
    const auto size = image.norm().item<double>();
    first_size = std::max(first_size, size);
    if (size <= 1e-6 * first_size || size <= 1e-9 * residual.norm().item<double>()) break;
    if (image.dot(residual).item<double>() < -0.01 * size * residual.norm().item<double>()) refuse_saddle();
    if (step == most_steps)
      fail(
          "the rows hardly determine this quantity, so its error was not found; use more rows, or a penalty");
    const auto overlaps = images.mv(image);
    image = image - overlaps.matmul(images);
    const auto length = image.norm(), move = (residual - overlaps.matmul(moves)) / length;
    image /= length;
    const auto reach = image.dot(residual);
    x += reach * move;
    residual -= reach * image;
    moves = torch::cat({moves.slice(0, 1 - memory), move.unsqueeze(0)});
    images = torch::cat({images.slice(0, 1 - memory), image.unsqueeze(0)});
  }
  const auto slopes = over_draws(row_slopes(x));
  return {(slopes * weights_.sqrt()).unsqueeze(0), slopes.dot(weights_).unsqueeze(0),
          ((gradient - residual) / gradient.norm()).unsqueeze(0)};
}

}  // namespace harmonium::detail

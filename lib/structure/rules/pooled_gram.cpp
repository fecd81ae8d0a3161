#include "structure/rules/pooled_gram.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

/// A symmetric matrix of side n is held as its cyclic diagonals: entry (i, i + s mod n) is at [s, i].
int64_t cyclic_diagonals(int64_t side) { return side / 2 + 1; }

/// Where each entry is, among the flattened diagonals. [side, side].
Tensor cyclic_places(int64_t side) {
  const auto j = torch::arange(side), i = j.unsqueeze(1), shift = (j - i).remainder(side);
  return torch::where(shift < cyclic_diagonals(side), shift * side + i, (side - shift) * side + j);
}

/// Calls `body(first, count)` for runs of [0, total) that fit the cache, at `size` numbers for each.
void in_cached_runs(int64_t total, int64_t size, const std::function<void(int64_t, int64_t)>& body) {
  const auto run = std::max<int64_t>(1, (1 << 18) / size);
  for (int64_t first = 0; first < total; first += run) body(first, std::min(run, total - first));
}

/// Cᵢ∘Cⱼ for the entries of some diagonals, [count·side, filters]. `twice` is C stacked on itself.
Tensor filter_pairs(const Tensor& twice, int64_t first, int64_t count) {
  const auto side = twice.size(0) / 2, filters = twice.size(1);
  auto pairs = torch::empty({count, side, filters}, twice.options());
  const auto shifted = twice.as_strided(pairs.sizes(), {filters, filters, 1}, first * filters);
  return torch::mul_out(pairs, shifted, twice.narrow(0, 0, side)).flatten(0, 1);
}

/// Some entries of Aₖv + offsetsₖ, for all rows and pools.
struct PooledSlopes {
  Tensor places;  // of `forms`, among the diagonals
  Tensor forms;   // [columns, entries·pools]
  Tensor slopes;  // [rows, entries, pools]
};

void for_pooled_slopes(const Tensor& v, const Tensor& diagonals, const Tensor& offsets,
                       const std::function<void(int64_t, const PooledSlopes&)>& body) {
  const auto side = v.size(1), pools = diagonals.size(1);
  const auto all_places = cyclic_places(side);
  in_cached_runs(side, std::max(side, v.size(0)) * pools, [&](int64_t first, int64_t count) {
    const auto places = all_places.narrow(1, first, count).flatten();
    const auto forms = diagonals.index_select(0, places).view({side, -1});
    const auto slopes = torch::addmm(offsets.narrow(0, first, count).flatten(), v, forms);
    body(first, {places, forms, slopes.view({-1, count, pools})});
  });
}

struct PooledGram : torch::autograd::Function<PooledGram> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& v, const Tensor& C,
                        const Tensor& P, const Tensor& offsets) {
    const auto side = C.size(0);
    const auto twice = torch::cat({C, C}).contiguous();
    const auto diagonals = torch::empty({cyclic_diagonals(side) * side, P.size(1)}, P.options());
    in_cached_runs(cyclic_diagonals(side), C.numel() / 2, [&](int64_t first, int64_t count) {
      diagonals.narrow(0, first * side, count * side).addmm_(filter_pairs(twice, first, count), P, 0);
    });
    auto gram = torch::zeros({v.size(0), P.size(1)}, v.options());
    for_pooled_slopes(v, diagonals, offsets, [&](int64_t /*first*/, const PooledSlopes& part) {
      gram.add_(part.slopes.mul_(part.slopes).sum(1));
    });
    context->save_for_backward({v, twice, P, offsets, diagonals});
    return gram;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    require_first_order("a result that was computed in chunks");
    const auto saved = context->get_saved_variables();
    const auto &v = saved[0], &twice = saved[1], &P = saved[2], &offsets = saved[3], &diagonals = saved[4];
    const auto side = v.size(1);
    const auto if_needed = [&](size_t i, const Tensor& x) {
      return context->needs_input_grad(i) ? torch::zeros_like(x) : Tensor();
    };
    const auto by_v = if_needed(0, v), by_P = if_needed(2, P), by_offsets = if_needed(3, offsets);
    const auto by_twice = torch::zeros_like(twice), by_diagonals = torch::zeros_like(diagonals);

    const auto weights = 2 * upstream.front().unsqueeze(1);
    for_pooled_slopes(v, diagonals, offsets, [&](int64_t first, const PooledSlopes& part) {
      const auto by_slopes = part.slopes.mul_(weights).flatten(1);
      by_diagonals.index_add_(0, part.places, v.t().mm(by_slopes).view({-1, P.size(1)}));
      if (by_v.defined()) by_v.addmm_(by_slopes, part.forms.t());
      if (by_offsets.defined()) by_offsets.narrow(0, first, part.slopes.size(1)).copy_(part.slopes.sum(0));
    });
    const auto C = twice.narrow(0, 0, side), by_C = by_twice.narrow(0, 0, side);
    in_cached_runs(cyclic_diagonals(side), C.numel() / 2, [&](int64_t first, int64_t count) {
      const auto by_part = by_diagonals.narrow(0, first * side, count * side);
      if (by_P.defined()) by_P.addmm_(filter_pairs(twice, first, count).t(), by_part);
      for (auto shift = first; const auto& by_pairs : by_part.mm(P.t()).split(side)) {
        by_C.addcmul_(by_pairs, twice.narrow(0, shift, side));
        by_twice.narrow(0, shift++, side).addcmul_(by_pairs, C);
      }
    });
    return {by_v, by_C + by_twice.narrow(0, side, side), by_P, by_offsets};
  }
};

}  // namespace

Tensor pooled_gram(const Tensor& v, const Tensor& C, const Tensor& P, const Tensor& offsets) {
  return PooledGram::apply(v, C, P, offsets);
}

bool pooled_gram_pays(int64_t rows, int64_t columns, int64_t filters, int64_t pools) {
  // Products for each column and pool, with the backward pass. That makes the fans again.
  const auto by_forms = 3 * (cyclic_diagonals(columns) * filters + rows * columns),
             by_fans = 4 * rows * filters;
  return 5 * by_forms < 4 * by_fans && cyclic_diagonals(columns) * columns * pools <= 1 << 24;
}

}  // namespace harmonium::detail

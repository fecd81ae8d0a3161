#include "derive/score/pooled_gram.hpp"

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/custom_function.h>

#include "util/autograd.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// A symmetric matrix of side n is held as its cyclic diagonals: entry (i, i + s mod n) is at [s, i].
int64_t cyclic_diagonals(int64_t side) { return side / 2 + 1; }

/// Where each entry is, among the flattened diagonals. [side, side].
Tensor cyclic_places(int64_t side) {
  const auto j = torch::arange(side), i = j.unsqueeze(1), shift = (j - i).remainder(side);
  return torch::where(shift < cyclic_diagonals(side), shift * side + i, (side - shift) * side + j);
}

using Stretch = std::function<void(int64_t first, int64_t count)>;

/// Runs of [first, first + count) that fit the cache, at `size` numbers for each.
void in_cached_runs(int64_t first, int64_t count, int64_t size, const Stretch& body) {
  const auto run = chunk_size(count, (1 << 18) / size), end = first + count;
  for (; first < end; first += run) body(first, std::min(run, end - first));
}

/// A stretch of [0, total) for each thread. That is quicker than threads within each operation, which pass
/// every intermediate from one core's cache to another's.
void by_threads(int64_t total, int64_t least, const Stretch& body) {
  at::parallel_for(0, total, least, [&](int64_t begin, int64_t end) {
    const c10::InferenceMode untracked;
    body(begin, end - begin);
  });
}
constexpr int64_t least_columns = 32;

/// Cᵢ∘Cⱼ for the entries of some diagonals, [count·side, filters]. `twice` is C stacked on itself.
Tensor filter_pairs(const Tensor& twice, int64_t first, int64_t count) {
  const auto side = twice.size(0) / 2, step = twice.stride(0);
  auto pairs = torch::empty({count, side, twice.size(1)}, twice.options());
  const auto shifted =
      twice.as_strided(pairs.sizes(), {step, step, 1}, twice.storage_offset() + first * step);
  return torch::mul_out(pairs, shifted, twice.narrow(0, 0, side)).flatten(0, 1);
}

/// The diagonals of all the Aₖ, [diagonals·side, pools].
Tensor pooled_forms(const Tensor& twice, const Tensor& P) {
  const auto side = twice.size(0) / 2;
  auto diagonals = torch::empty({cyclic_diagonals(side) * side, P.size(1)}, P.options());
  by_threads(cyclic_diagonals(side), 1, [&](int64_t begin, int64_t size) {
    in_cached_runs(begin, size, side * P.size(0), [&](int64_t first, int64_t count) {
      diagonals.narrow(0, first * side, count * side).addmm_(filter_pairs(twice, first, count), P, 0);
    });
  });
  return diagonals;
}

/// Returns the gradient by C, and adds that by P if it is wanted.
Tensor pull_back_forms(const Tensor& twice, const Tensor& P, const Tensor& by_diagonals, const Tensor& by_P) {
  const auto side = twice.size(0) / 2;
  const auto by_twice = torch::zeros_like(twice);
  by_threads(P.size(0), least_columns, [&](int64_t filter, int64_t filters) {
    const auto C = twice.narrow(1, filter, filters), by_C = by_twice.narrow(1, filter, filters);
    in_cached_runs(0, cyclic_diagonals(side), side * filters, [&](int64_t first, int64_t count) {
      const auto by_run = by_diagonals.narrow(0, first * side, count * side);
      if (by_P.defined()) by_P.narrow(0, filter, filters).addmm_(filter_pairs(C, first, count).t(), by_run);
      for (auto shift = first;
           const auto& by_pairs : by_run.mm(P.narrow(0, filter, filters).t()).split(side)) {
        by_C.narrow(0, 0, side).addcmul_(by_pairs, C.narrow(0, shift, side));
        by_C.narrow(0, shift++, side).addcmul_(by_pairs, C.narrow(0, 0, side));
      }
    });
  });
  return by_twice.narrow(0, 0, side) + by_twice.narrow(0, side, side);
}

/// Some entries of Aₖv + offsetsₖ, for some pools.
struct PooledSlopes {
  int64_t entry;  // the first
  int64_t pool;
  Tensor places;  // of `forms`, among the diagonals
  Tensor forms;   // [side, entries·pools]
  Tensor slopes;  // [rows, entries, pools]

  Tensor pools_of(const Tensor& x) const { return x.narrow(1, pool, slopes.size(2)); }
  Tensor block_of(const Tensor& x) const { return pools_of(x).narrow(0, entry, slopes.size(1)); }
};

/// Threads take different pools.
void for_pooled_slopes(const Tensor& v, const Tensor& diagonals, const Tensor& offsets,
                       const std::function<void(const PooledSlopes&)>& body) {
  const auto side = v.size(1);
  const auto all_places = cyclic_places(side);
  by_threads(diagonals.size(1), least_columns, [&](int64_t pool, int64_t pools) {
    in_cached_runs(0, side, 2 * std::max(side, v.size(0)) * pools, [&](int64_t entry, int64_t entries) {
      const auto places = all_places.narrow(1, entry, entries).flatten();
      const auto forms = diagonals.narrow(1, pool, pools).index_select(0, places).view({side, -1});
      const PooledSlopes part{entry, pool, places, forms, v.mm(forms).view({-1, entries, pools})};
      if (offsets.defined()) part.slopes.add_(part.block_of(offsets));
      body(part);
    });
  });
}

struct PooledGram : torch::autograd::Function<PooledGram> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& v, const Tensor& C,
                        const Tensor& P, const std::optional<Tensor>& offsets) {
    const auto twice = torch::cat({C, C}).contiguous(), diagonals = pooled_forms(twice, P);
    auto gram = torch::zeros({v.size(0), P.size(1)}, v.options());
    for_pooled_slopes(v, diagonals, offsets.value_or(Tensor()), [&](const PooledSlopes& part) {
      part.pools_of(gram).add_(part.slopes.mul_(part.slopes).sum(1));
    });
    context->save_for_backward({v, twice, P, offsets.value_or(Tensor()), diagonals});
    return gram;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    require_first_order("a result that was computed in chunks");
    const auto saved = context->get_saved_variables();
    const auto &v = saved[0], &twice = saved[1], &P = saved[2], &offsets = saved[3], &diagonals = saved[4];
    const auto if_needed = [&](size_t i, c10::IntArrayRef shape) {
      return saved[i].defined() && context->needs_input_grad(i) ? v.new_zeros(shape) : Tensor();
    };
    const auto by_v = if_needed(0, {at::get_num_threads(), v.size(0), v.size(1)});
    const auto by_P = if_needed(2, P.sizes()), by_offsets = if_needed(3, {v.size(1), P.size(1)});
    const auto by_diagonals = torch::zeros_like(diagonals);
    for_pooled_slopes(v, diagonals, offsets, [&](const PooledSlopes& part) {
      // Half the gradient by the slopes. With a factor, index_add_ also takes whole rows at a time.
      const auto half = part.slopes.mul_(part.pools_of(upstream.front()).unsqueeze(1)).flatten(1);
      const auto by_forms = v.t().mm(half).view({part.places.size(0), -1});
      part.pools_of(by_diagonals).index_add_(0, part.places, by_forms, 2);
      if (by_v.defined()) by_v[at::get_thread_num()].addmm_(half, part.forms.t(), 1, 2);
      if (by_offsets.defined()) part.block_of(by_offsets).add_(part.slopes.sum(0), 2);
    });
    return {by_v.defined() ? by_v.sum(0) : by_v, pull_back_forms(twice, P, by_diagonals, by_P), by_P,
            by_offsets};
  }
};

}  // namespace

Tensor pooled_gram(const Tensor& v, const Tensor& C, const Tensor& P, const Tensor& offsets) {
  return PooledGram::apply(v, C, P, offsets.defined() ? std::optional(offsets) : std::nullopt);
}

bool pooled_gram_pays(int64_t rows, int64_t columns, int64_t filters, int64_t pools) {
  // Products for each column and pool, with the backward pass. That makes the batched tangents again.
  const auto by_forms = 3 * (cyclic_diagonals(columns) * filters + rows * columns),
             by_tangents = 4 * rows * filters;
  return 5 * by_forms < 4 * by_tangents && cyclic_diagonals(columns) * columns * pools <= 1 << 24;
}

}  // namespace harmonium::detail
